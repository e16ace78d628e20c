"""A query's rows, fetched once into a nameless file, from which every step of a run reads."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from recs_core.errors import InputError
from recs_core.reading.queries.address import Address
from recs_core.reading.queries.drivers import run_query

_BATCH_ROWS = 250_000


class Snapshot(NamedTuple):
    parquet: IO[bytes]
    checksum: str


_taken = ContextVar[dict[Address, Snapshot | InputError] | None]("snapshots", default=None)


@contextmanager
def one_snapshot() -> Iterator[None]:
    """Within it, a query runs once. So does one that fails, since wrong passwords lock accounts."""
    before = _taken.get()
    _taken.set({} if before is None else before)
    try:
        yield
    finally:
        _taken.set(before)


def first_rows(address: Address, count: int) -> pl.DataFrame:
    with _remembering_failure(address), closing(run_query(address, count)) as batches:
        return pl.DataFrame(next(batches)).head(count)


def snapshot(address: Address) -> Snapshot:
    with _remembering_failure(address) as taken:
        if not isinstance(found := taken.get(address), Snapshot):
            found = taken[address] = _fetch(address)
        return found


@contextmanager
def _remembering_failure(address: Address) -> Iterator[dict[Address, Snapshot | InputError]]:
    taken = {} if (shared := _taken.get()) is None else shared
    if isinstance(failure := taken.get(address), InputError):
        raise failure
    try:
        yield taken
    except InputError as error:
        taken[address] = error
        raise


def _fetch(address: Address) -> Snapshot:
    """A database gives rows in any order, so theirs counts only if the query asks for one."""
    is_ordered = re.search(r"(?i)\border\s+by\b", address.query or "")
    file = TemporaryFile()  # noqa: SIM115 (it lasts as long as the snapshot)
    in_order, total = hashlib.sha256(), 0
    with closing(run_query(address, _BATCH_ROWS)) as batches:
        batch: pa.RecordBatch | None = next(batches)
        assert batch is not None
        in_order.update(str(batch.schema).encode())
        with pq.ParquetWriter(file, batch.schema, compression="lz4", use_dictionary=False) as out:
            while batch is not None:
                out.write_batch(batch)
                hashes = pl.DataFrame(batch).hash_rows().to_numpy()
                total = (total + int(hashes.sum())) % 2**64
                in_order.update(hashes.tobytes() if is_ordered else b"")
                batch = next(batches, None)
    in_order.update(total.to_bytes(8))
    return Snapshot(file, in_order.hexdigest())
