"""Histories cut into windows, and windows of about one length put together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recs_core.data.interactions import Interactions
from recs_core.data.requests import TIMELESS_SHARE
from recs_core.numerics.arrays import Float32Array, Indices, Int64Array
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.sequences.gaps import gap_classes

PADDING = -1
_STEPS = 200
_BATCH_ROWS = (512, 8192)


class Minibatch(NamedTuple):
    """The first three are windows × positions."""

    items: Indices
    gaps: Indices
    targets: Indices
    """The next row's item, or `PADDING`."""
    negatives: Indices
    log_chances: Float32Array
    """How likely each negative was to be drawn."""
    first_seen: Indices
    """Windows × negatives: the first position at which the item is the target, or is seen."""


class Batches:
    def __init__(self, train: Interactions, window: int, negatives: int, seed: int) -> None:
        self._train = train
        self._window = window
        self._random = np.random.default_rng(seed)
        self._chances = _chances(train.popularity, negatives)
        self._rows = int(np.clip(len(train) // _STEPS, *_BATCH_ROWS))

    def epoch(self) -> Iterator[Minibatch]:
        train, random = self._train, self._random
        items, times = train.items, train.times_or_empty
        if train.times is None:  # the order means nothing, so each epoch has another
            items = items[np.argsort(train.groups() + random.random(len(items)))]
        windows = _windows(train.indptr, self._window, random.random(train.n_users))
        lengths = windows[:, 2] - windows[:, 1]
        order = np.argsort(lengths + random.random(len(lengths)))
        batch_of = (lengths[order].cumsum() - 1) // self._rows
        groups = np.split(windows[order], np.flatnonzero(np.diff(batch_of)) + 1)
        for at in random.permutation(len(groups) if len(windows) else 0):
            drawn = np.flatnonzero(random.random(train.n_items) < self._chances).astype(np.int32)
            timed = random.random(len(groups[at])) >= TIMELESS_SHARE
            yield Minibatch(
                *_rows(groups[at], timed, items, times),
                drawn,
                np.log(self._chances[drawn], dtype=np.float32),
                _first_seen(groups[at], items, drawn, train.n_items),
            )


def _chances(popularity: np.ndarray, negatives: int) -> np.ndarray:
    """They add up to about `negatives`, and are all 1 in a catalogue that is no larger."""
    weights = popularity**0.75
    if np.count_nonzero(weights) <= negatives:
        return np.where(weights > 0, 1.0, 0.0)
    chances = weights * negatives / weights.sum()
    for _ in range(20):
        chances = np.minimum(1, chances * negatives / chances.sum())
    return np.asarray(chances)


@kernel
def _windows(indptr: Int64Array, window: int, lots: np.ndarray) -> Int64Array:
    """For each window: its user's first row, its start and its stop. `lots` shift the cuts."""
    windows = np.empty((2 * len(indptr) + indptr[-1] // window, 3), np.int64)
    count = 0
    for user in range(len(indptr) - 1):
        start, last = indptr[user], indptr[user + 1] - 1
        stop = start + (window if last - start <= window else 1 + int(lots[user] * window))
        while start < last:
            windows[count] = indptr[user], start, min(stop, last)
            start, stop, count = stop, stop + window, count + 1
    return windows[:count]


@kernel
def _rows(
    windows: Int64Array, timed: np.ndarray, items: Indices, times: Int64Array
) -> tuple[Indices, Indices, Indices]:
    shape = (len(windows), (windows[:, 2] - windows[:, 1]).max())
    given, gaps = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    targets = np.full(shape, PADDING, np.int32)
    for at, (first, start, stop) in enumerate(windows):
        length = stop - start
        before = max(first, start - 1)
        given[at, :length], targets[at, :length] = items[start:stop], items[start + 1 : stop + 1]
        if timed[at]:
            gaps[at, :length] = gap_classes(times[before:stop], stop - before)[-length:]
    return given, gaps, targets


@kernel
def _first_seen(windows: Int64Array, items: Indices, negatives: Indices, n_items: int) -> Indices:
    places = np.full(n_items, len(negatives), np.int32)
    places[negatives] = np.arange(len(negatives))
    seen = np.full((len(windows), len(negatives) + 1), np.iinfo(np.int32).max, np.int32)
    for at, (first, start, stop) in enumerate(windows):
        for row in range(stop, first - 1, -1):
            seen[at, places[items[row]]] = row - start - 1
    return seen[:, :-1].copy()
