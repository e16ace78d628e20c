"""Names for the array types that kernels take. One dtype for each purpose keeps compiles few."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.int32]
Int64Array: TypeAlias = NDArray[np.int64]
Float64Array: TypeAlias = NDArray[np.float64]
Float32Array: TypeAlias = NDArray[np.float32]
Mask: TypeAlias = NDArray[np.bool_]
Arrays: TypeAlias = dict[str, NDArray[Any]]

NO_INDICES: Indices = np.empty(0, np.int32)


def offsets(lengths: NDArray[Any]) -> Int64Array:
    """Where each of consecutive runs of these lengths starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def runs(mask: Mask, first: int = 0) -> list[slice]:
    """Each stretch in which the mask holds, counting its places from `first`."""
    edges = first + np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def total(indices: Indices, values: NDArray[Any] | float, size: int) -> Float64Array:
    """`np.bincount`, without its 64-bit copy of the indices."""
    np.add.at(sums := np.zeros(size), indices, values)
    return sums


def count(indices: Indices, size: int) -> Int64Array:
    return total(indices, 1.0, size).astype(np.int64)


def descending(values: NDArray[Any]) -> Indices:
    """The order from the largest down. Ties go to the lower index."""
    return np.argsort(-values, kind="stable").astype(np.int32)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view
