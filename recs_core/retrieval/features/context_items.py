"""Features of a request's context: where a candidate stands in it, and what it is like."""

from weakref import WeakKeyDictionary

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Float32Array, Float64Array, Indices, count
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.item_sets import place_of

CONTEXT_NAMES = (
    *("in_context", "is_last", "is_second_last", "is_third_last", "return_rate"),
    *("context_rows", "context_repeats", "last_was_again", "last_popularity"),
)
CONTEXT_FEATURES = len(CONTEXT_NAMES)
_HAS, _LAST, _, _, _RETURNS, _ROWS, _REPEATS, _AGAIN, _SUPPORT = range(CONTEXT_FEATURES)
_PRIOR_ROWS = 6

_of_train = WeakKeyDictionary[Interactions, Float64Array]()


def return_rates(train: Interactions) -> Float64Array:
    """How much more often than usual a session comes back to each item, as a logarithm."""
    if (rates := _of_train.get(train)) is None:
        sessions = train.by_session
        is_again = sessions.first_rows(sessions.items) < np.arange(len(sessions))
        usual = (is_again.sum() + 1) / (len(sessions) + 1)
        again, rows = (
            count(sessions.items[is_again], train.n_items),
            count(train.items, train.n_items),
        )
        rates = _of_train[train] = np.log((again / usual + _PRIOR_ROWS) / (rows + _PRIOR_ROWS))
    return rates


@kernel
def describe_context_items(
    context: Indices,
    rates: Float64Array,
    shares: Float64Array,
    candidates: Indices,
    places: Indices,
    out: Float32Array,
) -> None:
    """`out` is zeros, features × candidates. `shares` are the items' of all popularity."""
    n_candidates = out.shape[1]
    for back in range(len(context)):
        item = context[-1 - back]
        at = place_of(item, candidates, n_candidates, places)
        if at < n_candidates:
            out[_HAS, at], out[_RETURNS, at] = 1, 2 * rates[item]
            if back < _RETURNS - _LAST:
                out[_LAST + back, at] = 2
    if len(context):
        out[_ROWS] = np.log(len(context)) - 1
        out[_REPEATS] = 4 * (1 - len(set(context)) / len(context))
        out[_AGAIN] = len(context) > 1 and context[-1] == context[-2]
        out[_SUPPORT] = np.log(shares[context[-1]] * len(shares)) / 1.5
