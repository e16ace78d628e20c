"""The clean rows of a log, as they pile up."""

import polars as pl

from recs_core.numerics import large_arrays

_BULKY = ("value", "time")


class KeptRows:
    """Whenever enough have come, their bulkiest columns move to large arrays."""

    def __init__(self) -> None:
        self._moved: list[pl.DataFrame] = []
        self._latest: list[pl.DataFrame] = []

    def add(self, rows: pl.DataFrame) -> None:
        self._latest.append(rows)
        if 8 * sum(map(len, self._latest)) < large_arrays.large_bytes():
            return
        together = pl.concat(self._latest)
        moved = {
            name: large_arrays.joined([chunk.to_numpy() for chunk in together[name].get_chunks()])
            for name in _BULKY
            if name in together
        }
        self._moved.append(together.with_columns(pl.Series(*each) for each in moved.items()))
        self._latest = []

    def table(self) -> pl.DataFrame:
        return pl.concat([*self._moved, *self._latest], rechunk=False)
