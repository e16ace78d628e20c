"""How the core's objects are kept in artifacts: Parquet and plain arrays, never pickles."""

import hashlib
from dataclasses import asdict
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from assets.store import Artifact, Draft, read_bytes
from recs_core.arrays import offsets
from recs_core.generators import GENERATORS, Model
from recs_core.interactions import Interactions
from recs_core.lists import Lists, Rules
from recs_core.split import Counts, Split


def put_interactions(draft: Draft, name: str, rows: Interactions) -> None:
    draft.put_table(f"{name}-users", rows.user_ids.to_frame("id"))
    draft.put_table(f"{name}-items", rows.item_ids.to_frame("id"))
    draft.put_arrays(name, rows.arrays())


def get_interactions(artifact: Artifact, name: str) -> Interactions:
    user_ids, item_ids = (artifact.table(f"{name}-{ids}")["id"] for ids in ("users", "items"))
    return Interactions.from_arrays(user_ids, item_ids, artifact.arrays(name))


def fingerprint(*parts: Interactions) -> str:
    digest = hashlib.sha256()
    for rows in parts:
        for ids in (rows.user_ids, rows.item_ids):
            digest.update(repr(ids.to_list()).encode())
        for array in rows.arrays().values():
            digest.update(array.tobytes())
    return digest.hexdigest()[:20]


def put_split(draft: Draft, split: Split) -> None:
    put_interactions(draft, "train", split.train)
    put_interactions(draft, "held", split.held_out)
    draft.put_arrays("rules", {"blocked": split.rules.blocked})
    draft.facts |= {"counts": asdict(split.counts), "allow_repeats": split.rules.allow_repeats}


@lru_cache(maxsize=2)
def get_split(artifact: Artifact) -> Split:
    return Split(
        get_interactions(artifact, "train"),
        get_interactions(artifact, "held"),
        Rules(artifact.arrays("rules")["blocked"], artifact.facts["allow_repeats"]),
        Counts(**artifact.facts["counts"]),
    )


def put_model(draft: Draft, model: Model) -> None:
    draft.put_arrays("model", model.arrays)
    draft.facts["generator"] = GENERATORS.dump(model.generator)


def get_model(artifact: Artifact) -> Model:
    return Model(GENERATORS.parse(artifact.facts["generator"]), artifact.arrays("model"))


def put_lists(draft: Draft, name: str, lists: Lists, users: Interactions, scores: bool) -> None:
    """One row a user. The warehouse's `candidates` view reads these files."""
    filled, starts = lists.filled(), offsets(lists.lengths)
    columns = {"user_id": users.user_ids.to_arrow().cast(pa.string()), "judged": users.lengths > 0}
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
    draft.put(f"{name}.parquet", memoryview(content.getvalue()))


def lists_in(path: str) -> Lists:
    table = pq.ParquetFile(pa.BufferReader(read_bytes(path))).read(use_threads=False)
    items = table["items"].combine_chunks()
    scores = 0.0
    if "scores" in table.column_names:
        scores = table["scores"].combine_chunks().flatten().to_numpy()
    lengths = np.diff(items.offsets.to_numpy()).astype(np.int32)
    return Lists.from_flat(items.flatten().to_numpy(), scores, lengths)


def get_lists(artifact: Artifact, name: str) -> Lists:
    return lists_in(artifact.path(f"{name}.parquet"))
