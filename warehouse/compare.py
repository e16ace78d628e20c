"""Two runs side by side."""

from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple

import fsspec
import numpy as np
import polars as pl

from recs_core.comparison.paired import Sample
from recs_core.comparison.statistics import half_width, holm, p_values
from recs_core.comparison.views import CELL
from recs_core.errors import InputError
from recs_core.evaluation.outcomes import LABELS
from recs_core.numerics.arrays import Float64Array
from warehouse.storage import history
from warehouse.storage.folder import Folder
from warehouse.storage.history import Record


def pick(folder: Folder, dataset: str, run_ids: Sequence[str]) -> tuple[Record, Record]:
    """The runs whose ids start so. The latest stands in for the second, the one before for both."""
    records = list(history.results(folder, dataset))
    known = "".join(f"\n  {each.run_id[:8]}  {each.recorded_at[:16]}" for each in records[:10])
    picked = []
    for start in run_ids:
        matches = [record for record in records if record.run_id.startswith(start)]
        if len(matches) != 1:
            raise InputError(
                f"{start!r} does not name one run of {dataset}. The latest are:{known}"
            )
        picked += matches
    if len(run_ids) > 2 or len(records) < 2:
        raise InputError(f"compare needs two runs of {dataset}. The latest are:{known or ' none'}")
    before, after = [*(picked or records[1:2]), records[0]][:2]
    return before, after


def compare(before: Record, after: Record) -> tuple[pl.DataFrame, str]:
    """Each cell's recall in both runs, with a paired test if there can be one; and a caption."""
    cells = (
        _recall(before, "before")
        .join(_recall(after, "after"), on=CELL, how="full", coalesce=True, maintain_order="right")
        .with_columns(change=pl.col("after") - pl.col("before"))
    )
    splits = (run.tables["history.publications"][0]["split_fingerprint"] for run in (before, after))
    if len({each.partition("/")[0] for each in splits}) > 1:  # the eligible items may differ
        return cells, "The runs have different splits, so the changes are not paired."
    try:
        paired = _paired(before, after)
    except (OSError, pl.exceptions.PolarsError):
        return cells, "The per-user hits of one run were pruned, so the changes are not paired."
    caption = "Paired by user: 95% intervals, not corrected, and p after Holm's correction."
    return cells.join(paired, on=CELL, how="left", maintain_order="left"), caption


def _recall(record: Record, name: str) -> pl.DataFrame:
    return pl.DataFrame(record.tables["history.recall"]).rename({"recall": name})


def _paired(before: Record, after: Record) -> pl.DataFrame:
    files = zip(before.hit_files, after.hit_files, strict=True)
    blocks = [_changes(_hits(old), _hits(new)) for old, new in files]
    users = pl.concat(block.user_ids for block in blocks)
    changes = np.concatenate([block.changes for block in blocks])
    sample = Sample.of(changes, users)
    mean = sample.means().round(12)
    error = sample.errors()
    reach = half_width(error, sample.n_users)
    p_holm = holm(p_values(mean, error, sample.n_users))
    return blocks[0].cells.with_columns(ci_low=mean - reach, ci_high=mean + reach, p_holm=p_holm)


class _Block(NamedTuple):
    user_ids: pl.Series
    cells: pl.DataFrame
    changes: Float64Array
    """Requests × cells: the change in recall."""


def _changes(before: pl.DataFrame, after: pl.DataFrame) -> _Block:
    labels = before.select(LABELS).columns
    both = before.join(after, on=[*labels, *CELL]).sort(*labels, *CELL)
    user_ids = both[labels].unique().sort(labels)["user_id"]
    cells = both[CELL].unique().sort(CELL)
    changes = ((both["hits_right"] - both["hits"]) / both["held_out"]).to_numpy()
    return _Block(user_ids, cells, changes.reshape(len(user_ids), len(cells)))


def _hits(path: str) -> pl.DataFrame:
    store, place = fsspec.url_to_fs(path)
    hits = pl.read_parquet(BytesIO(store.read_bytes(place)))
    return hits.cast({"retriever": str, "user_id": str, "budget": int, "hits": int})
