"""The weights of recent trainings, so that a process trains on the same rows only once.

The validation split and the earlier horizons of one fold are the train rows of other folds. So a
backtest of four folds asks for twenty fits, of which eight differ in their rows.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from threading import Lock

import numpy as np

from recs_core.numerics.stopwatch import spared, timed
from recs_core.retrieval.sequences.states import Weights

_MOST_BYTES = 1 << 28

_kept: dict[tuple[bytes, int], tuple[Weights, float]] = {}
"""By training and epoch, with the seconds that the epoch took."""
_lock = Lock()


def cached_epochs(
    settings: object, inputs: list[np.ndarray], train: Callable[[], Iterator[Weights]]
) -> Iterator[Weights]:
    """What `train` yields. It is called only once an epoch is wanted that is not kept."""
    digest = hashlib.sha256(repr((settings, [each.shape for each in inputs])).encode())
    for array in inputs:
        digest.update(np.ascontiguousarray(array).data)
    key = digest.digest()
    done = 0
    while kept := _kept.get((key, done)):
        spared(kept[1])
        yield kept[0]
        done += 1
    epochs = train()
    for epoch in count():
        weights, seconds = timed(partial(next, epochs))
        if epoch < done:  # it has been counted
            spared(-seconds)
            continue
        with _lock:
            _kept[key, epoch] = weights, seconds
            while sum(array.nbytes for each, _ in _kept.values() for array in each) > _MOST_BYTES:
                del _kept[next(iter(_kept))]
        yield weights
