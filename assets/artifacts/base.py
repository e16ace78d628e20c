"""What every artifact has. An artifact exists once its manifest is written, which comes last."""

import json
from contextlib import suppress
from typing import Any, Self

import polars as pl
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from assets.artifacts.storage import MISSING, ArtifactFiles, read_bytes, write_bytes
from recs_core.errors import check_format
from recs_core.notes import Note

FORMAT = 4
_SHOWN_OFFENDERS = 50
_DAMAGE = (*MISSING, json.JSONDecodeError, UnicodeError, KeyError, TypeError)


class Offenders(BaseModel):
    """How many rows fail a check, and the first of them as text under their column names."""

    count: int
    grid: list[list[str]]
    only_warn: bool = False
    alerts: bool = False
    """Whether the webhook hears of it, although it only warns."""

    @property
    def blocks(self) -> bool:
        return self.count > 0 and not self.only_warn

    @classmethod
    def of(cls, rows: pl.DataFrame, only_warn: bool = False, alerts: bool = False) -> Self:
        first = [
            [f"{value:.4f}" if isinstance(value, float) else str(value) for value in row]
            for row in rows.head(_SHOWN_OFFENDERS).iter_rows()
        ]
        return cls(count=len(rows), grid=[rows.columns, *first], only_warn=only_warn, alerts=alerts)

    def describe(self, asset: str, check: str) -> str:
        if self.grid[0] == ["problem"]:
            return (
                f"{asset} fails {check}: {'; '.join(row[0].rstrip('.') for row in self.grid[1:])}."
            )
        example = ", ".join(map(" ".join, zip(*self.grid[:2], strict=True)))
        return f"{asset} fails {check} in {self.count:,} rows, such as {example}."


class Artifact(BaseModel):
    """An asset's value. Its fields are kept in the manifest, and its files are read on demand."""

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    files: ArtifactFiles = Field(exclude=True)
    value: Any = None
    """Of a stage, as `serializing.encode` gives it."""
    notes: list[Note] = []
    """What a reader of the results should know. It must not depend on the machine."""
    checks: dict[str, Offenders] = {}
    """No asset may read an artifact that has failed a check which blocks."""
    metadata: dict[str, Any] = {}
    """For the asset's page in the Dagster UI."""
    folds: list[str] = []
    """In a backtest, the versions of its folds' own artifacts, the latest fold first."""

    def __hash__(self) -> int:
        return hash(self.files)

    @classmethod
    def open(cls, address: str) -> Self | None:
        """The artifact at an address, if its manifest can be read. Its files are not verified."""
        with suppress(*_DAMAGE, ValidationError):
            manifest = json.loads(read_bytes(f"{address}/manifest.json"))
            check_format(manifest["format"], FORMAT, address)
            if manifest["format"] < FORMAT:  # it is only a cache, so it is computed again
                return None
            return cls(files=ArtifactFiles(address, manifest["checksums"]), **manifest["facts"])
        return None

    @classmethod
    def find(cls, address: str) -> Self | None:
        """The artifact at an address, if it and each of its files is whole."""
        artifact = cls.open(address)
        return artifact if artifact and artifact.files.are_whole() else None

    @property
    def version(self) -> str:
        return self.files.address.rpartition("/")[2]

    def fold_addresses(self) -> list[str]:
        return [f"{self.files.address.rpartition('/')[0]}/{version}" for version in self.folds]

    def copied_to(self, files: ArtifactFiles) -> Self:
        for name in self.files.checksums:
            files.put(name, read_bytes(self.files.path(name)))
        return self.model_copy(update={"files": files, "metadata": dict(self.metadata)})

    def commit(self) -> None:
        facts = self.model_dump(mode="json")
        manifest = {"format": FORMAT, "checksums": self.files.checksums, "facts": facts}
        write_bytes(f"{self.files.address}/manifest.json", json.dumps(manifest).encode())
