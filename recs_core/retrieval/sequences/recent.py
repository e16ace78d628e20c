"""The weights of recent trainings, so that a process trains on the same rows only once.

The validation split and the earlier horizons of one fold are the train rows of other folds. So a
backtest of four folds asks for twenty fits, of which eight differ.
"""

import hashlib
from collections.abc import Callable, Iterator
from itertools import count, islice
from threading import Lock

import numpy as np

from recs_core.retrieval.sequences.states import Weights

_MOST_BYTES = 1 << 28

_kept: dict[tuple[bytes, int], Weights] = {}
_lock = Lock()


def reusing(
    settings: object, inputs: list[np.ndarray], train: Callable[[], Iterator[Weights]]
) -> Iterator[Weights]:
    """What `train` yields. It starts only at the first epoch that is not kept."""
    digest = hashlib.sha256(repr((settings, [each.shape for each in inputs])).encode())
    for array in inputs:
        digest.update(np.ascontiguousarray(array).data)
    key, done = digest.digest(), 0
    while weights := _kept.get((key, done)):
        yield weights
        done += 1
    for epoch, weights in zip(count(done), islice(train(), done, None)):
        with _lock:
            _kept[key, epoch] = weights
            while sum(array.nbytes for each in _kept.values() for array in each) > _MOST_BYTES:
                del _kept[next(iter(_kept))]
        yield weights
