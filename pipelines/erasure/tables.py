"""Dropping users' rows from a Parquet file, in any store."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from upath import UPath

from recs_core.atomic import replacing
from recs_core.errors import InputError


def drop_users(path: UPath, ids: Sequence[str], visitors: bool = False) -> int:
    """Returns how many rows went. With `visitors`, a row without a user goes by its session."""

    def is_theirs(rows: pa.RecordBatch | pa.Table) -> pa.Array:
        users = rows["user_id"].cast(pa.string())
        return pc.is_in(pc.coalesce(users, rows["session_id"]) if visitors else users, wanted)

    wanted = pa.array(ids, pa.string())
    with path.open("rb") as content:
        try:
            file = pq.ParquetFile(content)
        except pa.ArrowInvalid:
            raise InputError(f"{path} is damaged. Delete it, and run this again.") from None
        if "user_id" not in (schema := file.schema_arrow).names:
            return 0
        heads = file.iter_batches(columns=["user_id", *["session_id"] * visitors])
        if not (count := sum(pc.sum(is_theirs(each)).as_py() or 0 for each in heads)):
            return 0
        # A dictionary would keep the id of a user who has no row left.
        plain = schema.set(schema.names.index("user_id"), pa.field("user_id", pa.string()))
        with (
            replacing(path) as scratch,
            scratch.open("wb") as out,
            pq.ParquetWriter(out, plain) as writer,
        ):
            for batch in file.iter_batches():
                writer.write_batch(batch.filter(pc.invert(is_theirs(batch))).cast(plain))
    return int(count)
