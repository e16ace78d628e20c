"""A synthetic log with taste clusters, long tails and drift. It needs no network."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field, model_validator

from recs_core.settings import Settings

TASTES = ("Action", "Comedy", "Crime", "Drama", "Fantasy", "Horror", "Musical", "Western")
START, SPAN = 1_704_067_200, 366 * 86_400  # The year 2024, in Unix seconds.
LOYALTY = 0.85  # The share of a user's picks that follow their taste of the moment.
SHELF_LIFE = 0.08  # How far from its peak an item is picked, as a share of the year.
CHUNK_ROWS = 500_000

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]


class Demo(Settings):
    """Items form one shelf per taste, each laid out in the order in which its items peak."""

    users: int = Field(default=600, ge=1, description="How many users there are.")
    items: int = Field(default=800, ge=2 * len(TASTES), description="The size of the catalogue.")
    rows: int = Field(default=30_000, ge=2, description="How many ratings they give in all.")
    seed: int = Field(default=0, ge=0, description="The same seed gives the same log.")

    @model_validator(mode="after")
    def _rows_fit(self) -> Self:
        least, most = 2 * self.users, self.users * (self.items // 4)
        if not least <= self.rows <= most:
            raise ValueError(
                f"rows must be from {least:,} (two for each user) to {most:,} "
                f"(a quarter of the items for each user), not {self.rows:,}"
            )
        return self

    def log(self) -> pl.DataFrame:
        """User, item, a value from 1 to 5, and time in nanoseconds. No pair occurs twice."""
        return pl.concat(self.batches())

    def batches(self) -> Iterator[pl.DataFrame]:
        rng = np.random.default_rng(self.seed)
        shelves = np.cumsum(rng.lognormal(sigma=1.2, size=self.items))
        counts = self._activity(rng)
        chunks = np.array_split(np.arange(self.users), min(self.rows // CHUNK_ROWS + 1, self.users))
        return (self._histories(rng, shelves, users, counts[users]) for users in chunks)

    def titles(self) -> pl.DataFrame:
        """Item and title, such as "Synthetic Crime 214"."""
        tastes = np.searchsorted(self._shelf_ends(), np.arange(self.items), side="right") - 1
        titles = [f"Synthetic {TASTES[taste]} {item}" for item, taste in enumerate(tastes, 1)]
        return pl.DataFrame({"item": map(str, range(1, self.items + 1)), "title": titles})

    def _shelf_ends(self) -> Ints:
        return np.arange(len(TASTES) + 1) * self.items // len(TASTES)

    def _activity(self, rng: np.random.Generator) -> Ints:
        """Long-tailed row counts that sum to `rows`, from two up to half of the items."""
        appetite = rng.lognormal(sigma=0.8, size=self.users)
        most = self.items // 2
        counts = np.full(self.users, 2)
        while spare := self.rows - counts.sum():
            hunger = appetite * (counts < most)
            counts = np.minimum(counts + rng.multinomial(spare, hunger / hunger.sum()), most)
        return counts

    def _histories(
        self, rng: np.random.Generator, shelves: Floats, users: Ints, owed: Ints
    ) -> pl.DataFrame:
        """Draw the rows owed to each user, and draw again for those that repeat a pair."""
        early, late = rng.integers(len(TASTES), size=(2, len(users)))
        joins, stays, turns = rng.uniform((0, 0.2, 0.1), (0.7, 0.8, 0.7), (len(users), 3)).T
        ends = np.append(0, shelves)[self._shelf_ends()]
        rounds: list[pl.DataFrame] = []
        taken = np.array([len(users) * self.items])  # Sorted pairs, ended by one above them all.
        while (who := np.repeat(np.arange(len(users)), owed)).size:
            age, luck = rng.random((2, who.size))
            when = joins[who] + (1 - joins[who]) * stays[who] * age
            liked = np.where(age < turns[who], early[who], late[who])
            taste = np.where(luck < LOYALTY, liked, rng.integers(len(TASTES), size=who.size))
            # Popular items take more room on a shelf. Both of its ends reflect.
            spot = np.abs((rng.normal(when, SHELF_LIFE) + 1) % 2 - 1)
            item = np.searchsorted(shelves, ends[taste] + spot * np.diff(ends)[taste])
            # Whoever has used up their taste browses at random, so that the loop ends soon.
            browses = rng.random(who.size) < 0.01 * (2 + len(rounds) ** 2)
            item[browses] = rng.integers(self.items, size=browses.sum())
            value = rng.normal(np.where((taste == liked) & ~browses, 4.1, 2.8), 0.8).round()
            pairs, first = np.unique(who * self.items + item, return_index=True)
            new = taken[np.searchsorted(taken, pairs)] != pairs
            taken = np.sort(np.append(taken, pairs[new]), kind="stable")
            owed = owed - np.bincount(who[first[new]], minlength=len(users))
            drawn = {"user": users[who] + 1, "item": item + 1, "value": value, "time": when}
            rounds.append(pl.DataFrame(drawn)[first[new]])
        return pl.concat(rounds).with_columns(
            pl.col("user", "item").cast(pl.String),
            pl.col("value").clip(1, 5),
            (pl.col("time") * SPAN + START).cast(pl.Int64) * 10**9,
        )
