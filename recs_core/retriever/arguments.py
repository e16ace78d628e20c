"""The arguments of a request, checked and turned into arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recs_core.data.interactions import Interactions
from recs_core.data.placements import Placement
from recs_core.data.requests import Requests
from recs_core.data.rows import MAX_VALUE
from recs_core.errors import InputError
from recs_core.numerics.arrays import Float64Array, Indices, Int64Array
from recs_core.retriever.id_index import IdIndex

Id: TypeAlias = str | int
History: TypeAlias = Iterable[Id] | Mapping[Id, float]

_LAST_SECOND = 9 * 10**9


def with_history(
    history: History, times: object, items: IdIndex, train: Interactions, user_ids: pl.Series
) -> Requests:
    """One request with this history, less its unknown items."""
    given = history if type(history) is list else as_list("history", history)
    indices, known = items.indices(given)
    indptr, values = _plain_rows(len(indices))
    moments = None if times is None or train.times is None else _nanoseconds(times, len(given))
    if given is not history and isinstance(history, Mapping):
        values = _values(history) if known is None else _values(history)[known]
    if not given and train.times is not None:  # so that a context after it has times
        moments = train.times[:0]
    if moments is not None and known is not None:
        moments = moments[known]
    now = train.now
    if now is not None and moments is not None:
        now = int(moments.max(initial=now))
    rows = (indptr, indices, values, moments)
    return Requests(user_ids, train.item_ids, *rows, train.new_items, None, now)


def of_train_user(train: Interactions, user: int, user_ids: pl.Series) -> Requests:
    """One request with that user's own rows."""
    start, stop = train.indptr[user : user + 2].tolist()
    times = None if train.times is None else train.times[start:stop]
    rows = (_plain_rows(stop - start)[0], train.items[start:stop], train.values[start:stop], times)
    own = np.array([user], np.int32)
    return Requests(user_ids, train.item_ids, *rows, train.new_items, None, train.now, own)


def with_context(
    one: Requests,
    context: Indices,
    placement: Placement,
    end: int,
    values: list[float] | None = None,
) -> Requests:
    """One request with this context, as the placement is judged."""
    if placement.hides_context:  # a cart holds each item once
        context = np.fromiter(dict.fromkeys(context.tolist()), np.int32)
    both = one.with_context(_plain_rows(len(context))[0], context, end, placement.has_context)
    if values is not None:
        both.values[len(one) :] = values
    return both


def at_time(one: Requests, now: object) -> Requests:
    """One request as of `now`, unless the retriever learned to go by each user's last row."""
    if not (isinstance(now, Real) and -_LAST_SECOND < float(now) <= _LAST_SECOND):
        raise InputError(f"`now` must be a Unix time in seconds, not {now!r}.")
    moment = int(now) * 10**9 if isinstance(now, Integral) else round(float(now) * 1e9)
    return one if one.now is None else replace(one, now=moment)


@lru_cache(maxsize=512)
def _plain_rows(count: int) -> tuple[Int64Array, Float64Array]:
    return np.array([0, count], np.int64), np.ones(count)


def whole_number(n: object) -> int:
    if isinstance(n, bool) or not isinstance(n, Integral) or int(n) < 1:
        raise InputError(f"n must be a whole number of at least 1, not {n!r}.")
    return int(n)


def as_list(name: str, given: Any, what: str = "item ids") -> list[Any]:
    if isinstance(given, str | bytes) or not np.iterable(given):
        raise InputError(f"{name} must be a list of {what}, such as [{given!r}].")
    return list(given)


def _values(history: Mapping[Id, float]) -> Float64Array:
    values = _numbers(list(history.values()), 0, MAX_VALUE)
    if values is None:
        raise InputError(f"the values of a history must be positive numbers, up to {MAX_VALUE:g}.")
    return values.astype(np.float64)


def _nanoseconds(times: object, count: int) -> Int64Array:
    given = as_list("times", times, "Unix times in seconds")
    seconds = _numbers(given, -_LAST_SECOND, _LAST_SECOND)
    if seconds is None or len(seconds) != count:
        raise InputError("`times` needs a Unix time in seconds for each item of the history.")
    if given != sorted(given):
        raise InputError("a history and its `times` must run from oldest to newest.")
    if seconds.dtype.kind in "biu":
        return seconds.astype(np.int64) * 10**9
    return np.asarray(np.rint(seconds.astype(np.float64) * 1e9), np.int64)


def _numbers(given: list[Any], low: float, high: float) -> NDArray[Any] | None:
    """None unless all are numbers above `low` and up to `high`."""
    if all(issubclass(kind, Real) for kind in set(map(type, given))):
        numbers = np.array(given)
        return numbers if ((numbers > low) & (numbers <= high)).all() else None
    return None
