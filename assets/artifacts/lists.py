"""Candidate lists as Parquet, which the warehouse's view `candidates` reads too."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from assets.artifacts.storage import ArtifactFiles, read_bytes
from recs_core.data.requests import HeldOut
from recs_core.numerics.arrays import offsets
from recs_core.retrieval.candidates import CandidateLists


def put_lists(
    files: ArtifactFiles, name: str, lists: CandidateLists, held_out: HeldOut, scores: bool
) -> None:
    """One row a request."""
    filled = lists.filled()
    starts = offsets(lists.lengths)
    columns = {label.name: label.to_arrow() for label in held_out.labels()}
    columns["user_id"] = columns["user_id"].cast(pa.string())
    columns["judged"] = held_out.is_judged
    columns["items"] = pa.LargeListArray.from_arrays(starts, lists.items[filled])
    if scores:
        columns["scores"] = pa.LargeListArray.from_arrays(starts, lists.scores[filled])
    content = pa.BufferOutputStream()
    pq.write_table(
        pa.table(columns),
        content,
        compression="none",
        use_dictionary=["items.list.element"],
        write_statistics=False,
    )
    files.put(name, memoryview(content.getvalue()))


def read_lists(path: str) -> CandidateLists:
    table = pq.ParquetFile(pa.BufferReader(read_bytes(path))).read(use_threads=False)
    items = table["items"].combine_chunks()
    scores = 0.0
    if "scores" in table.column_names:
        scores = table["scores"].combine_chunks().flatten().to_numpy()
    lengths = np.diff(items.offsets.to_numpy()).astype(np.int32)
    return CandidateLists.from_flat(items.flatten().to_numpy(), scores, lengths)
