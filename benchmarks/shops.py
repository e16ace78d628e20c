"""Generated logs with a shop's shape: a huge catalogue, short histories and a few best-sellers."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.numerics.parallel import spans

_BEST_SELLERS = 1000
_AISLE = 200
_FILE_ROWS = 5_000_000
_START, _SECONDS = 1_704_067_200, 366 * 86_400


def batches(users: int, items: int, rows_a_user: int) -> Iterator[pl.DataFrame]:
    """A fifth of the rows are on best-sellers. The others are near the user's place in the shop."""
    random = np.random.default_rng(0)
    shelves, aisle = random.permutation(items), max(_AISLE, 4 * rows_a_user)
    for part in spans(users, _FILE_ROWS // rows_a_user):
        who = np.repeat(np.arange(part.start, part.stop), rows_a_user)
        near = (who * items // users + random.integers(aisle, size=len(who))) % items
        best = (_BEST_SELLERS ** random.random(len(who))).astype(int) * items // (_BEST_SELLERS + 1)
        item = shelves[np.where(random.random(len(who)) < 0.2, best, near)]
        time = _START + random.integers(_SECONDS, size=len(who))
        yield pl.DataFrame({"user": who, "item": item, "time": time})


def sparse_log(items: int) -> pl.DataFrame:
    """12 rows a user, and 8 an item."""
    return pl.concat(batches(items * 8 // 12, items, 12))


def sparse_rows(items: int) -> Interactions:
    as_text = pl.col("user", "item").cast(pl.String)
    return Interactions.from_rows(sparse_log(items).with_columns(as_text, value=1.0), binary=True)


def write_parquet(folder: Path, users: int, items: int, rows_a_user: int) -> None:
    folder.mkdir()
    for number, batch in enumerate(batches(users, items, rows_a_user)):
        batch.write_parquet(folder / f"part-{number:03}.parquet")
