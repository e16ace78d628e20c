"""Hold out pairs by a seeded hash of their ids, so a pair keeps its side as the data grows."""

from hashlib import blake2b

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Mask
from recs_core.splits.base import SplitRule


class Random(SplitRule):
    KIND = "random"
    NEEDS = "a user with several different items, so that some fall on each side"
    BY_TIME = False

    share: float = Field(default=0.2, gt=0, lt=1)

    def divide(self, data: Interactions) -> tuple[Mask, Mask]:
        users, items = self._hash(data.user_ids, "user"), self._hash(data.item_ids, "item")
        pairs = users[data.users()] ^ items[data.items]
        for _ in range(2):
            pairs = (pairs ^ (pairs >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        held_out = pairs < np.uint64(self.share * 2**64)
        return ~held_out, held_out

    def _hash(self, ids: pl.Series, role: str) -> NDArray[np.uint64]:
        key = f"{role} {self.seed}".encode()
        digests = (blake2b(text.encode(), digest_size=8, key=key).digest() for text in ids)
        return np.frombuffer(b"".join(digests), "<u8")

    def for_validation(self, held_out_share: float) -> SplitRule:
        # Every train pair hashes to the train side under this seed, so take a distant one.
        return self.model_copy(update={"seed": self.seed + 2**31})
