"""Boosted trees as plain arrays, so that serving them needs no LightGBM."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recs_core.numerics.arrays import Arrays, Float32Array, Float64Array, Indices
from recs_core.numerics.kernels import kernel


def as_arrays(trees: Sequence[dict[str, Any]]) -> Arrays:
    """From LightGBM's dump. Siblings are side by side, and a leaf is its own left child."""
    nodes: list[dict[str, Any]] = []
    roots = []
    depths = []
    lefts = list[int]()
    for tree in trees:
        roots.append(len(nodes))
        nodes.append(tree["tree_structure"] | {"depth": 0})
        while len(lefts) < len(nodes):
            node = nodes[len(lefts)]
            children = [node[side] for side in ("left_child", "right_child") if side in node]
            lefts.append(len(nodes) if children else len(lefts))
            nodes += [child | {"depth": node["depth"] + 1} for child in children]
        depths.append(nodes[-1]["depth"])
    return {
        "roots": np.array(roots, np.int32),
        "depths": np.array(depths, np.int32),
        "lefts": np.array(lefts, np.int32),
        "features": np.array([node.get("split_feature", 0) for node in nodes], np.int32),
        "thresholds": np.array([node.get("threshold", np.inf) for node in nodes], np.float64),
        "values": np.array([node.get("leaf_value", 0) for node in nodes], np.float64),
    }


def predict(trees: Arrays, features: Float32Array) -> Float64Array:
    """For features × candidates. NaN counts as lower than any number."""
    parts = ("roots", "depths", "lefts", "features", "thresholds", "values")
    return _predict(features, *map(trees.__getitem__, parts))


@kernel
def _predict(
    given: Float32Array,
    roots: Indices,
    depths: Indices,
    lefts: Indices,
    features: Indices,
    thresholds: Float64Array,
    values: Float64Array,
) -> Float64Array:
    """All candidates go down a level together, with no branch to mispredict."""
    scores = np.zeros(given.shape[1])
    nodes = np.empty(given.shape[1], np.uint32)
    for tree, root in enumerate(roots):
        nodes[:] = root
        for _ in range(depths[tree]):
            for at in range(len(nodes)):
                node = nodes[at]
                nodes[at] = lefts[node] + (given[np.uint32(features[node]), at] > thresholds[node])
        for at in range(len(nodes)):
            scores[at] += values[nodes[at]]
    return scores
