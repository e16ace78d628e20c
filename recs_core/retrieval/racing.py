"""Comparing options on a few users first, so that little is spent on those that are behind."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from recs_core.numerics.arrays import Float64Array, Mask
from recs_core.numerics.parallel import thread_map

Option = TypeVar("Option")
Users = TypeVar("Users")

_FIRST_USERS = 180
_MOST_ROUNDS = 5
_STANDARD_ERRORS = 2.5


def rounds(n_users: int) -> list[Mask]:
    """Random groups of the users, each as large as all before it together."""
    lots = np.random.default_rng(0).permutation(n_users)
    halvings = int(np.clip(np.log2(max(n_users, 1) / _FIRST_USERS), 0, _MOST_ROUNDS - 1))
    ends = [n_users >> shift for shift in range(halvings, -1, -1)]
    return [(start <= lots) & (lots < end) for start, end in zip([0, *ends], ends, strict=False)]


def is_clearly_behind(scores: Float64Array, rival: Float64Array) -> bool:
    """By a paired test on the users that `scores` has so far."""
    gaps = scores - rival[: len(scores)]
    return bool(gaps.mean() < -_STANDARD_ERRORS * gaps.std() / np.sqrt(len(gaps)))


def best_of(
    options: Sequence[Option],
    groups: Sequence[Users],
    score: Callable[[Users, Option], Float64Array],
) -> tuple[Option, float]:
    """The winner, and its mean score. After each group of users, the worse half is dropped.

    This is successive halving (Karnin, Koren and Somekh, 2013). Ties go to the earlier option.
    """
    running = np.arange(len(options))
    totals = np.zeros(len(options))
    users = 0
    for group in groups:
        scores = thread_map(partial(score, group), (options[at] for at in running.tolist()))
        totals[running] += [each.sum() for each in scores]
        users += len(scores[0])
        running = running[np.lexsort((running, -totals[running]))][: (len(running) + 1) // 2]
    return options[running[0]], totals[running[0]] / users
