"""The network's forward pass over plain arrays, so that serving it needs no PyTorch."""

from typing import NamedTuple

import numpy as np

from recs_core.numerics.arrays import Float32Array, Indices, Int64Array
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.sequences.gaps import gap_classes

NORM_EPSILON = 1e-5


class Weights(NamedTuple):
    """Each matrix is inputs × outputs. The gates are an LSTM's input, forget, cell and output."""

    items: Float32Array
    """Each item's vector, and then its bias."""
    gaps: Float32Array
    input_gates: Float32Array
    """Its last row is the bias."""
    hidden_gates: Float32Array
    output: Float32Array
    """Its last row is the bias."""
    norm: Float32Array
    """The scale, and the shift."""


@kernel
def final_states(
    weights: Weights, indptr: Int64Array, items: Indices, times: Int64Array, window: int
) -> Float32Array:
    """For each user, what the items' vectors are multiplied with. `times` may be empty."""
    states = np.zeros((len(indptr) - 1, weights.items.shape[1]), np.float32)
    for user, state in enumerate(states):
        start, stop = indptr[user], indptr[user + 1]
        if start < stop:
            start = max(start, stop - window - 1)  # one more, for the first row's gap
            gaps = gap_classes(times[start:stop], stop - start)
            _read(weights, items[start:stop][-window:], gaps[-window:], state)
    return states


@kernel
def _read(weights: Weights, items: Indices, gaps: Indices, state: Float32Array) -> None:
    width = weights.gaps.shape[1]
    size = len(weights.hidden_gates)
    given = np.ones((len(items), width + 1), np.float32)
    for row in range(len(items)):
        for at in range(width):
            given[row, at] = weights.items[items[row], at] + weights.gaps[gaps[row], at]

    hidden, cell = np.zeros(size, np.float32), np.zeros(size, np.float32)
    gates = np.empty(4 * size, np.float32)
    admit, keep, new, show = gates[:size], gates[size:], gates[2 * size :], gates[3 * size :]
    for from_input in np.dot(given, weights.input_gates):
        np.dot(hidden, weights.hidden_gates, gates)
        for at in range(len(gates)):
            gates[at] += from_input[at]
        for at in range(size):
            cell[at] = _sigmoid(keep[at]) * cell[at] + _sigmoid(admit[at]) * _tanh(new[at])
        for at in range(size):
            hidden[at] = _sigmoid(show[at]) * _tanh(cell[at])

    out = given[-1, :width] + np.dot(hidden, weights.output[:-1]) + weights.output[-1]
    out -= out.mean()
    out /= np.sqrt((out * out).mean() + NORM_EPSILON)
    for at in range(width):
        state[at] = out[at] * weights.norm[0, at] + weights.norm[1, at]
    state[width] = 1


@kernel
def _tanh(x: np.float32) -> np.float32:
    """Lambert's continued fraction, which is vectorised where the library's is not."""
    x = min(max(x, np.float32(-9)), np.float32(9))
    square = x * x
    above = np.float32(31)
    below = np.float32(1)
    for level in range(14, -1, -1):
        above, below = np.float32(2 * level + 1) * above + square * below, above
    return np.float32(x * below / above)


@kernel
def _sigmoid(x: np.float32) -> np.float32:
    half = np.float32(0.5)
    return half + half * _tanh(half * x)
