"""Two runs side by side."""

from collections.abc import Sequence
from io import BytesIO

import fsspec
import polars as pl

from recs_core.errors import InputError
from recs_core.evaluation.statistics import clustered_error, half_width, holm, p_values
from warehouse.storage import history
from warehouse.storage.folder import Folder
from warehouse.storage.history import Record

_CELL = ["retriever", "budget"]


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
        .join(_recall(after, "after"), on=_CELL, how="full", coalesce=True, maintain_order="right")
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
    return cells.join(paired, on=_CELL, how="left", maintain_order="left"), caption


def _recall(record: Record, name: str) -> pl.DataFrame:
    return pl.DataFrame(record.tables["history.recall"]).rename({"recall": name})


def _paired(before: Record, after: Record) -> pl.DataFrame:
    gap = (pl.col("hits_right") - pl.col("hits")) / pl.col("held_out")
    files = list(zip(before.hit_files, after.hit_files, strict=True))
    # A user is in one block, but may be in every fold.
    in_folds = len({file.rpartition("/")[0] for file in after.hit_files}) > 1
    total, size = pl.col("total"), pl.col("size")
    blocks = (
        pl.concat(_hits(a).join(_hits(b), on=[*_CELL, "user_id"]) for a, b in group)
        .group_by(*_CELL, "user_id")
        .agg(total=gap.sum(), size=pl.len().cast(pl.Int64))
        .group_by(_CELL)
        .agg(
            pl.sum("total", "size"),
            users=pl.len(),
            squares=(total**2).sum(),
            products=(total * size).sum(),
            size_squares=(size**2).sum(),
        )
        for group in ([files] if in_folds else [[pair] for pair in files])
    )
    sums = pl.concat(blocks).group_by(_CELL).sum()
    users, count, size_squares = (
        max(sums[c], default=1) for c in ("users", "size", "size_squares")
    )
    mean = sums["total"].to_numpy().round(9) / count
    moments = sums["squares"].to_numpy(), sums["products"].to_numpy()
    error = clustered_error(mean, *moments, size_squares, count, users)
    reach = half_width(error, users)
    return sums.select(_CELL).with_columns(
        ci_low=mean - reach, ci_high=mean + reach, p_holm=holm(p_values(mean, error, users))
    )


def _hits(path: str) -> pl.DataFrame:
    store, place = fsspec.url_to_fs(path)
    hits = pl.read_parquet(BytesIO(store.read_bytes(place)))
    return hits.cast({"retriever": pl.String, "user_id": pl.String, "budget": pl.Int64})
