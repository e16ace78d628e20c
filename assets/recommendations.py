"""All lists as one Parquet file in any store: each user's or, with a context, each item's."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from assets.artifacts.storage import open_store
from recs_core.atomic import remove_leftovers, replacing
from recs_core.numerics.parallel import distribute, spans
from recs_core.progress import with_progress
from recs_core.retriever.fitted import Retriever
from recs_core.serving.exports.folder import RECOMMENDATIONS

_BLOCK_ROWS = 500_000


def write_recommendations(retriever: Retriever, n: int, folder: str) -> str:
    with staged_recommendations(retriever, n, folder) as address:
        return address


@contextmanager
def staged_recommendations(retriever: Retriever, n: int, folder: str) -> Iterator[str]:
    """A block at a time, here or on the cluster. The file appears, whole, on success."""

    def of_block(loaded: Retriever, block: slice) -> pa.Table:
        retrieve = loaded.related_items if loaded.placement.has_context else loaded.retrieve_many
        return retrieve(_subjects(loaded)[block], n).to_arrow()

    address = f"{folder.rstrip('/')}/{RECOMMENDATIONS}"
    blocks = spans(len(_subjects(retriever)), _BLOCK_ROWS // n + 1)
    about = {"retriever": retriever.name, "version": retriever.version or ""}
    schema = of_block(retriever, slice(0)).schema.with_metadata(about)
    with open_store(address) as (store, _):
        path = UPath(address)
        if not store.async_impl:  # an object store has no folders, and would make a bucket
            path.parent.mkdir(parents=True, exist_ok=True)
        remove_leftovers(path)
        with replacing(path) as scratch:
            with scratch.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
                tables = distribute(of_block, lambda: retriever, blocks)
                for table in with_progress("recommendations, blocks of lists", tables, len(blocks)):
                    writer.write_table(table)
            yield address


def _subjects(retriever: Retriever) -> pl.Series:
    return retriever.train.item_ids if retriever.placement.has_context else retriever.train.user_ids
