"""The artifacts that hold rows: the log, and its splits."""

import hashlib
from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from assets.artifacts.base import Artifact
from assets.artifacts.storage import ArtifactFiles
from recs_core.data.attributes import TABLES, Attributes
from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.splits.splitter import Split, SplitCounts


class RawArtifact(Artifact):
    official: bool
    """Whether the file was verified against the checksum of a MovieLens release."""


class LogFigures(BaseModel):
    fingerprint: str
    rows_read: int
    rows_dropped: int


class InteractionsArtifact(Artifact):
    figures: LogFigures
    dropped: dict[str, int]
    reading: list[str]
    """How the files were laid out, and a sample of their ids. These are shown, not published."""

    def rows(self) -> Interactions:
        return _get_rows(self.files, "rows")

    def test_rows(self) -> Interactions | None:
        """The user's own held-out file."""
        return _get_rows(self.files, "test") if self.files.has_table("test-users") else None


class SplitArtifact(Artifact):
    counts: SplitCounts
    allow_repeats: bool
    fingerprint: str
    dropped: dict[str, int] = Field(default_factory=dict)
    cut: int | None = None
    cold_weight: float = 1

    def load(self) -> Split:
        return load_split(self)

    def eligible(self) -> pl.Series | None:
        return self.files.table("eligible")["item"] if self.files.has_table("eligible") else None


@lru_cache(maxsize=2)
def load_split(artifact: SplitArtifact) -> Split:
    """Nearly every asset reads the split or the validation split, so those two stay in memory."""
    files = artifact.files
    item_filter = ItemFilter(files.arrays("rules")["blocked"], artifact.allow_repeats)
    train, held_out = _get_rows(files, "train"), _get_rows(files, "held")
    return Split(train, held_out, item_filter, artifact.counts, cold_weight=artifact.cold_weight)


def put_split(files: ArtifactFiles, split: Split, eligible: pl.Series | None) -> None:
    put_rows(files, "train", split.train)
    put_rows(files, "held", split.held_out)
    files.put_arrays("rules", {"blocked": split.item_filter.blocked})
    if eligible is not None:
        files.put_table("eligible", eligible.to_frame("item"))


def put_rows(files: ArtifactFiles, name: str, rows: Interactions) -> None:
    files.put_table(f"{name}-users", rows.user_ids.to_frame("id"))
    files.put_table(f"{name}-items", rows.item_ids.to_frame("id"))
    files.put_arrays(name, rows.arrays())
    if rows.details is not None:
        files.put_table(f"{name}-details", _as_text(rows.details))
    for what, table in rows.attribute_tables().items():
        files.put_table(f"{name}-attributes-{what}", table)


def _as_text(details: pl.DataFrame) -> pl.DataFrame:
    """A category's code depends on the order in which the rows were read."""
    return details.with_columns(pl.col(pl.Categorical).cast(pl.String))


def _get_rows(files: ArtifactFiles, name: str) -> Interactions:
    user_ids, item_ids = (files.table(f"{name}-{ids}")["id"] for ids in ("users", "items"))
    details = files.table(f"{name}-details") if files.has_table(f"{name}-details") else None
    tables = {what: f"{name}-attributes-{what}" for what in TABLES}
    attributes = Attributes.of({w: files.table(t) for w, t in tables.items() if files.has_table(t)})
    return Interactions.from_arrays(user_ids, item_ids, files.arrays(name), details, attributes)


def fingerprint(*parts: Interactions) -> str:
    digest = hashlib.sha256()
    for rows in parts:
        for ids in (rows.user_ids, rows.item_ids):
            digest.update(repr(ids.to_list()).encode())
        for array in replace(rows, now=None).arrays().values():
            digest.update(np.ascontiguousarray(array).data)
        if rows.details is not None:
            digest.update(repr(rows.details.columns).encode())
            digest.update(_as_text(rows.details).hash_rows().to_numpy().tobytes())
        for table in rows.attribute_tables().values():
            digest.update(repr(table.schema).encode() + table.hash_rows().to_numpy().tobytes())
    return digest.hexdigest()[:20]
