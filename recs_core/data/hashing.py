"""Pseudo-random numbers that depend on the ids alone, and so on neither row order nor growth."""

from hashlib import blake2b

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recs_core.numerics.arrays import Indices


def pair_hashes(
    user_ids: pl.Series, users: Indices, item_ids: pl.Series, items: Indices, seed: int | str
) -> NDArray[np.uint64]:
    pairs = _hash(user_ids, f"user {seed}")[users] ^ _hash(item_ids, f"item {seed}")[items]
    for _ in range(2):
        pairs = (pairs ^ (pairs >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return pairs


def _hash(ids: pl.Series, key: str) -> NDArray[np.uint64]:
    digests = (blake2b(text.encode(), digest_size=8, key=key.encode()).digest() for text in ids)
    return np.frombuffer(b"".join(digests), "<u8")
