"""What a version was made from, so that a refusal can say what has changed since."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from recs_core.notes import listed
from recs_core.reading.addresses import source_files
from recs_core.reading.files.paths import File

_TEXT = (".csv", ".tsv", ".txt", ".dat", ".inter", ".jsonl")
_SHOWN = 5


class Origin(BaseModel):
    settings: str | None
    """A digest."""
    files: dict[str, str]
    """The start of each one's checksum."""
    unfinished: list[str]
    """The log's text files that end in mid-line, unless they all do."""

    @classmethod
    def of(cls, settings: str | None, checksums: Mapping[str, Sequence[str]], log: str) -> Self:
        files = {
            _name(file): checksum[:12]
            for address, own in checksums.items()
            for file, checksum in zip(source_files(address), own, strict=False)
        }
        of_log = source_files(log) if log in checksums else []  # a built-in one has none
        texts = [file for file in of_log if file.suffix in _TEXT]
        unfinished = [_name(file) for file in texts if _ends_in_mid_line(file)]
        is_habit = len(unfinished) == len(texts) > 1
        return cls(settings=settings, files=files, unfinished=[] if is_habit else unfinished)

    def cut_short_since(self, earlier: Self) -> list[str]:
        names = (name for name in self.unfinished if name not in earlier.unfinished)
        return [f"{name} ends in mid-line" for name in names]

    def changes_since(self, earlier: Self) -> str:
        """As a phrase."""
        names, earlier_names = self.files.keys(), earlier.files.keys()
        kinds = {
            "new": names - earlier_names,
            "changed": {n for n in names & earlier_names if self.files[n] != earlier.files[n]},
            "gone": earlier_names - names,
        }
        phrases = [f"{_these_are(sorted(own))} {kind}" for kind, own in kinds.items() if own]
        if self.settings != earlier.settings:
            phrases.append("the settings have changed")
        return ", and ".join(phrases or ["no file or setting has changed"])


def _name(file: File) -> str:
    return f"{file.parent.name}/{file.name}"


def _these_are(names: Sequence[str]) -> str:
    more = [f"{len(names) - _SHOWN:,} more files"] if len(names) > _SHOWN else []
    return f"{listed([*names[:_SHOWN], *more])} {'is' if len(names) == 1 else 'are'}"


def _ends_in_mid_line(file: File) -> bool:
    """A store's object appears whole or not at all. In UTF-16, a line break ends with a zero."""
    if not isinstance(file, Path):
        return False
    with file.open("rb") as content:
        content.seek(max(0, file.stat().st_size - 4))
        return not content.read().rstrip(b"\0\x1a").endswith((b"\n", b"\r"))
