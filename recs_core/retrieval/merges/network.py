"""A small neural ranker: a linear term plus one hidden layer, with a softmax over each list."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recs_core.numerics.arrays import Float32Array, Float64Array, offsets
from recs_core.numerics.kernels import kernel
from recs_core.numerics.linear_algebra import serial_blas
from recs_core.numerics.parallel import spans, thread_map

_HIDDEN = 16
_NETWORKS = 4
USUAL_STEPS = 600
_MAX_PASSES = 50
_BATCH_USERS = 32
_LEARNING_RATE = 0.01
_DECAY = 1e-3


class TrainingList(NamedTuple):
    """A sample of one user's candidates."""

    features: Float32Array
    """Candidates × features."""
    offsets: Float32Array
    """The log of how many candidates each one stands for."""
    targets: Float32Array
    """Each one's share of the user's recall."""


def train(
    queries: Sequence[TrainingList], seed: int, most_steps: int = USUAL_STEPS
) -> Float32Array:
    """Units × (features + 2): a unit's weights, bias and output weight. Unit 0 is linear.

    Several small networks are averaged, which is steadier than one large one on few users.
    """
    with serial_blas():
        networks = thread_map(
            lambda k: _train_one(queries, (seed, k), most_steps), range(_NETWORKS)
        )
    linear = np.mean([network[0] * network[0, -1] for network in networks], axis=0)
    linear[-1] = 1
    hidden = np.concatenate([network[1:] for network in networks])
    hidden[:, -1] /= _NETWORKS
    return np.vstack([linear, hidden])


def _train_one(
    queries: Sequence[TrainingList], seed: tuple[int, int], most_steps: int
) -> Float32Array:
    """Adam (Kingma and Ba, 2015), with a learning rate that falls to 0."""
    random = np.random.default_rng(seed)
    width = queries[0].features.shape[1]
    weights = random.standard_normal((1 + _HIDDEN, width + 2), np.float32) / np.float32(width**0.5)
    weights[0, :-1], weights[0, -1] = 0, 1
    mean, square = np.zeros_like(weights), np.zeros_like(weights)
    batches: list[list[TrainingList]] = []
    steps = min(most_steps, _MAX_PASSES * -(-len(queries) // _BATCH_USERS))
    for step in range(1, steps + 1):
        if not batches:
            order = random.permutation(len(queries))
            batches = [
                [queries[q] for q in order[span]] for span in spans(len(order), _BATCH_USERS)
            ]
        slope = gradient(weights, batches.pop(0)) + _DECAY * weights
        mean += 0.1 * (slope - mean)
        square += 0.01 * (slope**2 - square)
        rate = _LEARNING_RATE * (1 - step / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        weights -= rate * mean / (np.sqrt(square) + 1e-8)
    return weights


def gradient(weights: Float32Array, batch: Sequence[TrainingList]) -> Float32Array:
    """Of the cross-entropy between each user's targets and the softmax of their scores."""
    x, shifts, targets = (np.concatenate(part) for part in zip(*batch, strict=True))
    sizes = np.array([len(query.targets) for query in batch])
    starts = offsets(sizes)[:-1]

    units = weights[:, :-2] @ x.T + weights[:, -2:-1]
    np.maximum(units[1:], 0, out=units[1:])
    logits = weights[:, -1] @ units + shifts
    odds = np.exp(logits - np.repeat(np.maximum.reduceat(logits, starts), sizes))
    scale = np.add.reduceat(targets, starts) / np.add.reduceat(odds, starts)
    error = (odds * np.repeat(scale, sizes) - targets) / targets.sum()

    back = weights[:, -1:] * error
    back[1:] *= units[1:] > 0
    return np.column_stack([back @ x, back.sum(axis=1), units @ error])


@kernel
def predict(weights: Float32Array, features: Float32Array) -> Float64Array:
    """The score of each column of `features`."""
    count = features.shape[1]
    width = len(features)
    scores = np.zeros(count)
    unit = np.empty(count, np.float32)
    for at in range(len(weights)):
        for column in range(count):
            unit[column] = weights[at, -2]
        for f in range(0, width - 3, 4):  # four a pass, so the sums are loaded a quarter as often
            a, b, c, d = features[f], features[f + 1], features[f + 2], features[f + 3]
            wa = weights[at, f]
            wb = weights[at, f + 1]
            wc = weights[at, f + 2]
            wd = weights[at, f + 3]
            for column in range(count):
                unit[column] = (
                    unit[column] + wa * a[column] + wb * b[column] + wc * c[column] + wd * d[column]
                )
        for f in range(width - width % 4, width):
            a, wa = features[f], weights[at, f]
            for column in range(count):
                unit[column] += wa * a[column]
        floor = np.float32(0 if at else -np.inf)
        output = weights[at, -1]
        for column in range(count):
            scores[column] += output * (unit[column] if unit[column] > floor else floor)
    return scores
