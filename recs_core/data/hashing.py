"""Pseudo-random numbers that depend on the ids alone, and so on neither row order nor growth."""

from hashlib import blake2b

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recs_core.numerics.arrays import Indices, Int64Array


class PairHasher:
    def __init__(self, user_ids: pl.Series, item_ids: pl.Series, seed: int | str) -> None:
        self.users, self.items = _hash(user_ids, f"user {seed}"), _hash(item_ids, f"item {seed}")

    def __call__(
        self, users: Indices, items: Indices, turns: Int64Array | None = None
    ) -> NDArray[np.uint64]:
        """A pair gets another number for each of its `turns`."""
        pairs = self.users[users] ^ self.items[items]
        if turns is not None:
            pairs += turns.astype(np.uint64) * np.uint64(0xD1B54A32D192ED03)
        for _ in range(2):
            pairs = (pairs ^ (pairs >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        return pairs


def _hash(ids: pl.Series, key: str) -> NDArray[np.uint64]:
    digests = (blake2b(text.encode(), digest_size=8, key=key.encode()).digest() for text in ids)
    return np.frombuffer(b"".join(digests), "<u8")
