"""A release's folder: an export that is served, with copies of it and of the last few before."""

import json
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel

from recs_core.errors import InputError, check_format, unknown
from recs_core.serving.export import save
from recs_core.serving.export_folder import (
    INDEX,
    LEDGER,
    VERSIONS,
    check_destination,
    copy_export,
    version_of,
)
from recs_core.serving.retriever import Retriever

FORMAT = 1
_CANDIDATE = "candidate"


class Version(BaseModel):
    version: str
    dataset: str
    retriever: str
    members: list[str]
    budget: int
    with_ranker: bool
    recall: float
    """As benchmarked, for the judged users."""
    rows: int
    distinct_items: int
    """In the lists of a sample of users."""
    data_until: datetime | None
    results_key: str
    released_at: datetime | None = None
    withdrawn: bool = False
    """Whether a rollback took it out of service."""


@dataclass(frozen=True)
class Versions:
    folder: Path

    def place(self, version: str) -> Path:
        return self.folder / VERSIONS / version

    def kept(self) -> list[Version]:
        """The oldest first."""
        if not (path := self.place(LEDGER)).exists():
            return []
        try:
            ledger = json.loads(path.read_bytes())
            check_format(ledger["format"], FORMAT, path)
            return [Version(**each) for each in ledger["versions"]]
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged. Delete its folder to start afresh.") from None

    def current(self) -> Version | None:
        """The one in service, if it was released."""
        serving = _version_in(self.folder)
        return next((each for each in self.kept() if each.version == serving), None)

    def stage(self, retriever: Retriever) -> str:
        """Write it beside the others, without putting it into service."""
        if not self.place(LEDGER).exists():
            check_destination(self.folder)
            self._record([])
        self._discard_unreleased()
        save(retriever, scratch := self.place(_CANDIDATE))
        shutil.rmtree(self.place(version := str(_version_in(scratch))), ignore_errors=True)
        scratch.rename(self.place(version))
        return version

    def release(self, staged: Version, keep: int) -> Version:
        released = staged.model_copy(update={"released_at": datetime.now(UTC)})
        serving = _version_in(self.folder)
        others = [each for each in self.kept() if each.version != staged.version]
        others.sort(key=lambda each: (not each.withdrawn, each.version == serving))
        kept = sorted(others[1 - keep :], key=lambda each: str(each.released_at))
        self._record([*kept, released])
        copy_export(self.place(staged.version), self.folder)
        self._discard_unreleased()
        return released

    def _discard_unreleased(self) -> None:
        kept = {each.version for each in self.kept()}
        for path in self.place("").iterdir():
            if path.is_dir() and path.name not in kept:
                shutil.rmtree(path)

    def roll_back(self, version: str | None) -> Version:
        """To that version, or else to the last before the one in service that was not withdrawn."""
        kept, current = self.kept(), self.current()
        earlier = kept[: kept.index(current)] if current else kept
        options = [each for each in earlier if not each.withdrawn]
        if version is not None:
            if not (options := [each for each in kept if each.version == version]):
                raise unknown("version", version, (each.version for each in kept))
        elif not options:
            raise InputError(f"{self.folder} keeps no earlier version to go back to.")
        copy_export(self.place((chosen := options[-1]).version), self.folder)
        for each in kept:
            each.withdrawn = each is not chosen and (each.withdrawn or each == current)
        self._record(kept)
        return chosen

    def _record(self, versions: list[Version]) -> None:
        ledger = {"format": FORMAT, "versions": [each.model_dump(mode="json") for each in versions]}
        self.place("").mkdir(parents=True, exist_ok=True)
        (scratch := self.place(f".{LEDGER}")).write_text(json.dumps(ledger, indent=1))
        scratch.replace(self.place(LEDGER))


def _version_in(folder: Path) -> str | None:
    try:
        return version_of(json.loads((folder / INDEX).read_bytes()))
    except (OSError, ValueError):
        return None
