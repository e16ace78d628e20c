"""The arguments of a request, checked and turned into arrays."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from recs_core.data.cleaning import MAX_VALUE
from recs_core.errors import InputError
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array

Id: TypeAlias = str | int
History: TypeAlias = Iterable[Id] | Mapping[Id, float]

_LAST_SECOND = 9 * 10**9


class IdIndex:
    """From an id as a caller may write it to its index."""

    def __init__(self, ids: list[str]) -> None:
        self.of = {text: at for at, text in enumerate(ids)}

    def spelled(self, given: object) -> str:
        """As the data writes it: 7 and 7.0 are `7`, or else `7.0`. None is no one's id."""
        if isinstance(given, float | np.floating) and given.is_integer():
            given = int(given)
        text = "" if given is None else str(given)
        return f"{text}.0" if text not in self.of and f"{text}.0" in self.of else text

    def indices(self, ids: Iterable[object]) -> Indices:
        """-1 for an unknown id."""
        return np.array([self.of.get(self.spelled(each), -1) for each in ids], np.int32)


def whole_number(n: object) -> int:
    if isinstance(n, bool) or not isinstance(n, Integral) or int(n) < 1:
        raise InputError(f"n must be a whole number of at least 1, not {n!r}.")
    return int(n)


def listed(name: str, given: Any, what: str = "item ids") -> list[Any]:
    if isinstance(given, str | bytes) or not np.iterable(given):
        raise InputError(f"{name} must be a list of {what}, such as [{given!r}].")
    return list(given)


def history_values(history: History, count: int) -> Float64Array:
    values = list(history.values()) if isinstance(history, Mapping) else [1.0] * count
    if not all(_is_between(value, 0, MAX_VALUE) for value in values):
        raise InputError(f"the values of a history must be positive numbers, up to {MAX_VALUE:g}.")
    return np.array(values, np.float64)


def nanoseconds(times: object, count: int) -> Int64Array:
    given = listed("times", times, "Unix times in seconds")
    if len(given) != count or not all(_is_between(t, -_LAST_SECOND, _LAST_SECOND) for t in given):
        raise InputError("`times` needs a Unix time in seconds for each item of the history.")
    seconds = [int(t) if isinstance(t, Integral) else float(t) for t in given]
    if seconds != sorted(seconds):
        raise InputError("a history and its `times` must run from oldest to newest.")
    return np.array([round(t * 10**9) for t in seconds], np.int64)


def _is_between(number: Any, low: float, high: float) -> bool:
    return isinstance(number, Real) and not number <= low and number <= high
