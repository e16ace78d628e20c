"""Reading the records that a service wrote."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from recs_core.errors import check_format
from recs_core.live.records import FORMAT, SCHEMA
from recs_core.reading.files.paths import reaching

LISTS = ["context", "item_ids", "teams"]


@dataclass
class RecordFiles:
    folder: str
    damaged: set[str] = field(default_factory=set)

    def without_lists(self) -> pl.DataFrame:
        """Every record once, even if its file was copied."""
        columns = [name for name in SCHEMA.names if name not in LISTS]
        return pl.concat(self._tables(columns)).unique("request_id", maintain_order=True)

    def lists_of(self, request_ids: pl.Series) -> pl.DataFrame:
        """Few lists meet a row, so only those are held in memory."""
        wanted = set(request_ids)
        return pl.concat(
            table.filter(
                pl.Series([each in wanted for each in table["request_id"]], dtype=pl.Boolean)
            )
            for table in self._tables(["request_id", *LISTS])
        ).unique("request_id", maintain_order=True)

    def _tables(self, columns: list[str]) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame(SCHEMA.empty_table().select(columns))
        with reaching(self.folder):
            for path in sorted(UPath(self.folder).rglob("[!.]*.parquet")):
                content = b""
                with suppress(FileNotFoundError):
                    content = path.read_bytes()
                try:
                    file = pq.ParquetFile(pa.BufferReader(content))
                    check_format(int(file.metadata.metadata[b"format"]), FORMAT, path)
                    yield pl.DataFrame(file.read(columns))
                except (pa.ArrowException, OSError, KeyError, TypeError):
                    self.damaged.add(path.name)
