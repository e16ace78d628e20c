"""An export of ten million users."""

from pathlib import Path

import numpy as np
import polars as pl

import recs_core
from benchmarks import tables
from benchmarks.commands import shell
from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.retrieval.generators import GENERATORS, Model
from recs_core.retrieval.merges.base import Single
from recs_core.retriever.recipe import plan_of

_ITEMS, _ROWS_A_USER = 100_000, 3


def write_exports(folder: Path) -> None:
    for name, users in (("small", 100_000), ("large", 10**7)):
        random, rows = np.random.default_rng(0), users * _ROWS_A_USER
        train = Interactions(
            _ids(users),
            _ids(_ITEMS),
            np.arange(users + 1) * _ROWS_A_USER,
            random.integers(_ITEMS, size=rows, dtype=np.int32),
            np.ones(rows),
        )
        plan = plan_of({100: Single(members=("BM25",))})
        models = {"BM25": Model.fit(GENERATORS.parse("BM25"), train)}
        recs_core.save(
            recs_core.Retriever("BM25", plan, models, train, ItemFilter()), folder / name
        )


def measure() -> str:
    with shell() as here:
        write_exports(here.folder)
        found = here.probe("loading", here.folder)
    row = [
        tables.time(found["seconds"]),
        f"{found['megabytes']:.0f} MB",
        f"{found['slowdown']:.1f}×",
    ]
    header = ["loading", "a worker's own memory", "p99 during a reload, over the usual median"]
    return tables.table(header, [row])


def _ids(count: int) -> pl.Series:
    return pl.int_range(count, eager=True).cast(pl.String).alias("id")
