"""The users who were erased. Only a salted hash of each id is kept."""

import hmac
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import polars as pl


@dataclass(frozen=True)
class Erased:
    salt: str = ""
    hashes: tuple[str, ...] = ()

    def adding(self, user_ids: Iterable[str]) -> Self:
        return replace(self, hashes=tuple(sorted({*self.hashes, *map(self._hash, user_ids)})))

    def among(self, user_ids: pl.Series) -> pl.Series:
        """Whether each of these is erased."""
        if not (hashes := set(self.hashes)):
            return pl.repeat(False, len(user_ids), eager=True)
        distinct = user_ids.drop_nulls().unique().cast(pl.String)
        erased = [each for each in distinct if self._hash(each) in hashes]
        return user_ids.is_in(erased).fill_null(False)

    def _hash(self, user_id: str) -> str:
        key = user_id.removesuffix(".0").encode()
        return hmac.digest(self.salt.encode(), key, "sha256").hex()


def spellings(user_ids: Iterable[str]) -> list[str]:
    """A log may write 7 as `7.0`."""
    keys = (each.removesuffix(".0") for each in user_ids)
    return [spelling for key in keys for spelling in (f"{key}.0", key)]
