"""A release's folder: an export that is served, with copies of it and of the last few before."""

import json
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel

from recs_core.atomic import write_whole
from recs_core.errors import InputError, check_format, unknown
from recs_core.progress import log
from recs_core.retriever.fitted import Retriever
from recs_core.serving.exports.folder import (
    LEDGER,
    VERSIONS,
    check_destination,
    copy_export,
    is_damaged,
    read_index,
    version_of,
)
from recs_core.serving.exports.format import erase_from, save
from recs_core.serving.releases.origin import Origin

FORMAT = 2
_CANDIDATE, _LOCK = "candidate", ".lock"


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
    origin: Origin | None = None

    def facts(self) -> dict[str, Any]:
        """As JSON, for the history and the UI."""
        return self.model_dump(mode="json", exclude={"origin"})


class Ledger(BaseModel):
    format: int = FORMAT
    versions: list[Version] = []
    """Those that have a copy, in the order in which they were last put into service."""
    withdrawn: dict[str, datetime] = {}
    """When a rollback took each out of service. This outlives its copy."""
    barred: list[str] = []
    """The retrievers that a rollback replaced with another. They stay out until accepted."""

    def serving(self, version: Version) -> "Ledger":
        others = (each for each in self.versions if each.version != version.version)
        return Ledger(
            versions=[*others, version],
            withdrawn={v: when for v, when in self.withdrawn.items() if v != version.version},
            barred=[name for name in self.barred if name != version.retriever],
        )


@dataclass(frozen=True)
class Versions:
    folder: Path

    def place(self, version: str) -> Path:
        return self.folder / VERSIONS / version

    def ledger(self) -> Ledger:
        if not (path := self.place(LEDGER)).exists():
            return Ledger()
        try:
            check_format((stored := json.loads(path.read_bytes()))["format"], FORMAT, path)
            return Ledger(**stored)
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged. Delete its folder to start afresh.") from None

    def current(self) -> Version | None:
        """The one in service, if it was released."""
        serving = _version_in(self.folder)
        return next((each for each in self.ledger().versions if each.version == serving), None)

    def stage(self, retriever: Retriever) -> str:
        """Write it beside the others, without putting it into service."""
        if not self.place(LEDGER).exists():
            check_destination(self.folder)
            self._record(Ledger())
        self._discard_unreleased()
        save(retriever, scratch := self.place(_CANDIDATE))
        shutil.rmtree(self.place(version := str(_version_in(scratch))), ignore_errors=True)
        scratch.rename(self.place(version))
        return version

    def release(self, staged: Version, keep: int, begun: datetime) -> Version:
        """The ledger follows the swap, so it never offers a version that was not in service."""
        with FileLock(self.place(_LOCK)):
            ledger = self.ledger()
            if any(moment > begun for moment in ledger.withdrawn.values()):
                raise InputError("there was a rollback during this run, so nothing is released.")
            copy_export(self.place(staged.version), self.folder)
            released = staged.model_copy(update={"released_at": datetime.now(UTC)})
            ledger = ledger.serving(released)
            versions = sorted(
                ledger.versions, key=lambda each: each.version not in ledger.withdrawn
            )
            self._record(ledger.model_copy(update={"versions": versions[-keep:]}))
            self._discard_unreleased()
        return released

    def _discard_unreleased(self) -> None:
        kept = {each.version for each in self.ledger().versions}
        for path in self.place("").iterdir():
            if path.is_dir() and path.name not in kept:
                shutil.rmtree(path)

    def erase(self, user_ids: Collection[str]) -> int:
        """From the export in service and every copy. Returns how many had any of them."""
        if not self.place(LEDGER).exists():
            return erase_from(self.folder, user_ids) if read_index(self.folder) else 0
        with FileLock(self.place(_LOCK)):
            self._discard_unreleased()
            changed = 0
            for copy in (self.place(each.version) for each in self.ledger().versions):
                if not is_damaged(copy):
                    changed += erase_from(copy, user_ids)
                elif copy.exists():  # it could not be put back into service either
                    log.warning("%s is damaged, so it is deleted whole.", copy)
                    shutil.rmtree(copy)
            return changed + bool(read_index(self.folder) and erase_from(self.folder, user_ids))

    def has_earlier(self) -> bool:
        """Whether there is a version to go back to."""
        ledger = self.ledger()
        return sum(each.version not in ledger.withdrawn for each in ledger.versions) > 1

    def roll_back(self, version: str | None) -> Version:
        """To that version, or else to the last one in service before that was not withdrawn."""
        if not self.place(LEDGER).exists():
            raise InputError(f"nothing has been released to {self.folder} yet.")
        with FileLock(self.place(_LOCK)):
            ledger, current = self.ledger(), self.current()
            if current:
                ledger.withdrawn[current.version] = datetime.now(UTC)
                ledger.barred.append(current.retriever)
            kept = {each.version: each for each in ledger.versions}
            version = version or next(
                (v for v in reversed(kept) if v not in ledger.withdrawn), None
            )
            if version is None:
                raise InputError(f"{self.folder} keeps no earlier version to go back to.")
            if version not in kept:
                raise unknown("version", version, kept)
            # First, so that a kill cannot leave the bad version free to be released again.
            self._record(ledger.serving(kept[version]))
            copy_export(self.place(version), self.folder)
        return kept[version]

    def _record(self, ledger: Ledger) -> None:
        write_whole(self.place(LEDGER), ledger.model_dump_json(indent=1).encode())


def _version_in(folder: Path) -> str | None:
    index = read_index(folder)
    return version_of(index) if index else None
