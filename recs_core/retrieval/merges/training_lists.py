"""What a learned merge is trained on: a sample of each request's candidates."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from recs_core.data.requests import TIMELESS_SHARE
from recs_core.numerics.arrays import Float32Array, Indices, Int64Array, offsets
from recs_core.numerics.kernels import kernel
from recs_core.numerics.parallel import spans, thread_map
from recs_core.retrieval.item_sets import scratch_places
from recs_core.retrieval.merges.features import (
    Known,
    MergeLayout,
    Opinions,
    candidate_features,
    feature_inputs,
)
from recs_core.retrieval.merges.validation import ValidationLists

_MISSES = 150
"""About how many of a request's wrong candidates are trained on."""
_MOST_MISSES = 4 * _MISSES
_PART_REQUESTS = 64
_WAVE_PARTS = 8


class TrainingLists(NamedTuple):
    """List k has the rows `indptr[k]:indptr[k + 1]` of the other arrays."""

    indptr: Int64Array
    features: Float32Array
    shifts: Float32Array
    """The log of how many candidates each row stands for."""
    targets: Float32Array
    """Each row's share of its request's recall."""

    @property
    def n_lists(self) -> int:
        return len(self.indptr) - 1

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        indptrs, *arrays = zip(*parts, strict=True)
        sizes = np.concatenate([np.diff(each) for each in indptrs])
        return cls(offsets(sizes), *map(np.concatenate, arrays))


def sample_lists(
    horizons: Sequence[ValidationLists],
    members: tuple[str, ...],
    depth: int,
    layout: MergeLayout,
    seed: int,
    enough: int | None = None,
) -> TrainingLists | None:
    """Of the requests for which a member finds anything, from the first horizon on."""
    parts: list[TrainingLists] = []
    for part in (p for each in horizons for p in _parts(each, members, depth, layout, seed)):
        parts += [part] if part.n_lists else []
        if enough and sum(each.n_lists for each in parts) >= enough:
            break
    return TrainingLists.joined(parts) if parts else None


def _parts(
    horizon: ValidationLists, members: tuple[str, ...], depth: int, layout: MergeLayout, seed: int
) -> Iterator[TrainingLists]:
    """In a random order, and a few at a time, since the caller may soon have enough."""
    inputs = feature_inputs(horizon.rankings, members, depth, layout.size)
    held_out, timed = horizon.held_out, np.array(layout.timed)
    random = np.random.default_rng(seed)
    order = random.permutation(held_out.count)
    jobs = [(order[span], random.integers(2**32)) for span in spans(len(order), _PART_REQUESTS)]

    def part(job: tuple[Int64Array, np.integer]) -> TrainingLists:
        places = scratch_places(held_out.n_items)
        wanted = (held_out.indptr, held_out.items)
        return TrainingLists(
            *_sample(*inputs, *wanted, timed, TIMELESS_SHARE, places, job[0], int(job[1]))
        )

    for wave in spans(len(jobs), _WAVE_PARTS):
        yield from thread_map(part, jobs[wave])


@kernel
def _sample(
    opinions: Opinions,
    known: Known,
    wanted_indptr: Int64Array,
    wanted_items: Indices,
    timed: Int64Array,
    timeless_share: float,
    places: Indices,
    requests: Int64Array,
    seed: int,
) -> tuple[Int64Array, Float32Array, Float32Array, Float32Array]:
    np.random.seed(seed)
    _, _, _, members, _ = opinions
    width = known[-1]
    room = _MOST_MISSES * len(requests)
    for request in requests:
        room += wanted_indptr[request + 1] - wanted_indptr[request]
    indptr = np.zeros(len(requests) + 1, np.int64)
    rows = np.empty((room, width), np.float32)
    shifts, targets = np.empty(room, np.float32), np.empty(room, np.float32)
    n_lists = end = 0
    for request in requests:
        candidates, features = candidate_features(opinions, known, request, places)
        count = len(candidates)
        wanted = wanted_items[wanted_indptr[request] : wanted_indptr[request + 1]]
        is_hit = np.zeros(count, np.bool_)
        for item in wanted:
            if places[item] < count and candidates[places[item]] == item:
                is_hit[places[item]] = True
        if not is_hit.any():
            continue
        if np.random.random() < timeless_share:
            for feature in timed:
                features[feature] = 0
        chances = _chances(features, len(members))
        for column in range(count):
            chance = 1.0 if is_hit[column] else chances[column]
            if np.random.random() < chance and end < room:
                for feature in range(width):
                    rows[end, feature] = features[feature, column]
                shifts[end], targets[end] = -np.log(chance), is_hit[column] / len(wanted)
                end += 1
        n_lists += 1
        indptr[n_lists] = end
    return indptr[: n_lists + 1], rows[:end].copy(), shifts[:end], targets[:end]


@kernel
def _chances(features: Float32Array, n_members: int) -> Float32Array:
    """Misses that the members rank high are the hardest, so more of those are kept."""
    chances = np.zeros(features.shape[1], np.float32)
    for member in range(n_members):
        for column in range(len(chances)):
            chances[column] = max(chances[column], features[2 * member, column])
    total = 0.0
    for column in range(len(chances)):
        chances[column] = np.exp(np.float32(1.5) * chances[column])
        total += chances[column]
    for column in range(len(chances)):
        chances[column] = min(1.0, _MISSES * chances[column] / total)
    return chances


@kernel
def cross_entropy(logits: Float32Array, targets: Float32Array, expected: Float32Array) -> float:
    """Of one list's targets and the softmax of its logits. `expected` gets that softmax, scaled to
    the targets' sum, so the slope is `expected − targets`."""
    highest = logits[0]
    for logit in logits:
        highest = max(highest, logit)
    total = mass = fit = 0.0
    for row in range(len(logits)):
        expected[row] = np.exp(logits[row] - highest)
        total += expected[row]
        mass += targets[row]
        fit += targets[row] * (logits[row] - highest)
    scale = np.float32(mass / total)
    for row in range(len(logits)):
        expected[row] *= scale
    return float(mass * np.log(total) - fit)
