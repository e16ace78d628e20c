"""A small neural ranker: a linear term plus one hidden layer, with a softmax over each list."""

import numpy as np

from recs_core.numerics.arrays import Float32Array, Float64Array, Int64Array
from recs_core.numerics.kernels import kernel
from recs_core.numerics.linear_algebra import serial_blas
from recs_core.numerics.parallel import spans, thread_map
from recs_core.retrieval.merges.training_lists import TrainingLists, cross_entropy

_HIDDEN = 16
_NETWORKS = 4
USUAL_STEPS = 600
_MAX_PASSES = 50
_BATCH_LISTS = 32
_LEARNING_RATE = 0.01
WEIGHT_DECAY = 1e-3


def train(lists: TrainingLists, seed: int, most_steps: int = USUAL_STEPS) -> Float32Array:
    """Units × (features + 2): a unit's weights, bias and output weight. Unit 0 is linear.

    Several small networks are averaged, which is steadier than one large one on few users.
    """
    with serial_blas():
        networks = thread_map(lambda k: _train_one(lists, (seed, k), most_steps), range(_NETWORKS))
    linear = np.mean([network[0] * network[0, -1] for network in networks], axis=0)
    linear[-1] = 1
    hidden = np.concatenate([network[1:] for network in networks])
    hidden[:, -1] /= _NETWORKS
    return np.vstack([linear, hidden])


def _train_one(lists: TrainingLists, seed: tuple[int, int], most_steps: int) -> Float32Array:
    """Adam (Kingma and Ba, 2015), with a learning rate that falls to 0."""
    random = np.random.default_rng(seed)
    width = lists.features.shape[1]
    weights = random.standard_normal((1 + _HIDDEN, width + 2), np.float32) / np.float32(width**0.5)
    weights[0, :-1], weights[0, -1] = 0, 1
    mean, square = np.zeros_like(weights), np.zeros_like(weights)
    batches: list[Int64Array] = []
    steps = min(most_steps, _MAX_PASSES * -(-lists.n_lists // _BATCH_LISTS))
    for step in range(1, steps + 1):
        if not batches:
            order = random.permutation(lists.n_lists)
            batches = [order[span] for span in spans(len(order), _BATCH_LISTS)]
        slope = gradient(weights, *lists, batches.pop(0)) + WEIGHT_DECAY * weights
        mean += 0.1 * (slope - mean)
        square += 0.01 * (slope**2 - square)
        rate = _LEARNING_RATE * (1 - step / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        weights -= rate * mean / (np.sqrt(square) + 1e-8)
    return weights


@kernel
def gradient(
    weights: Float32Array,
    indptr: Int64Array,
    features: Float32Array,
    shifts: Float32Array,
    targets: Float32Array,
    batch: Int64Array,
) -> Float32Array:
    """Of the cross-entropy of these lists. One list at a time stays in the cache."""
    n_units, width = len(weights), features.shape[1]
    inputs, outputs = weights[:, :width].copy(), weights[:, -1].copy()
    slope, mass = np.zeros_like(weights), 0.0
    for own in batch:
        rows = slice(indptr[own], indptr[own + 1])
        x, shift, target = features[rows], shifts[rows], targets[rows]
        units = np.dot(inputs, x.T)
        for unit in range(n_units):
            floor, bias = np.float32(0 if unit else -np.inf), weights[unit, width]
            for row in range(len(x)):
                units[unit, row] = max(units[unit, row] + bias, floor)
        logits = np.dot(outputs, units)
        for row in range(len(x)):
            logits[row] += shift[row]

        error = np.empty_like(logits)
        cross_entropy(logits, target, error)
        for row in range(len(x)):
            error[row] -= target[row]
            mass += target[row]
        of_outputs = np.dot(units, error)
        for unit in range(n_units):  # each unit's value gives way to whether it is on
            for row in range(len(x)):
                units[unit, row] = 1 if unit == 0 or units[unit, row] > 0 else 0
        of_biases = np.dot(units, error)
        for unit in range(n_units):
            for row in range(len(x)):
                units[unit, row] *= error[row]
        of_inputs = np.dot(units, x)
        for unit in range(n_units):
            for feature in range(width):
                slope[unit, feature] += outputs[unit] * of_inputs[unit, feature]
            slope[unit, width] += outputs[unit] * of_biases[unit]
            slope[unit, width + 1] += of_outputs[unit]
    for unit in range(n_units):
        for column in range(width + 2):
            slope[unit, column] /= mass
    return slope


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
