"""The walk down a ranking, which keeps each item that breaks no rule."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from recs_core.data.item_filter import ItemFilter
from recs_core.data.requests import Requests
from recs_core.data.rules import BLOCK, MAX_PER, NEW_ITEMS
from recs_core.numerics.arrays import NO_INDICES, Float64Array, Indices, Int64Array
from recs_core.numerics.kernels import kernel
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.item_sets import add, place_of, scratch_places
from recs_core.retrieval.top_k import seen_by
from recs_core.retriever.rules.fitting import FittedRules
from recs_core.retriever.rules.new_items import Likeness, likeness_of, most_alike

Caps: TypeAlias = tuple[Indices, Indices, Indices]
"""The `indptr` and `indices` of items × groups, and each group's limit."""
Flags: TypeAlias = np.typing.NDArray[np.uint8]

_OUT, _NEW = 1, 2
_TEN = 10
_DEEPER = 3
_AFTER_MISS, _AFTER_HIT = 1.2, 0.98
"""The depth to start with settles where about one walk in ten must go deeper."""


class Wishes(NamedTuple):
    """What one request asks of its list."""

    excluded: Indices = NO_INDICES
    choices: Indices | None = None
    """The only items that it may be offered, in ascending order."""


NO_WISHES = Wishes()


class Ruler:
    """Rules that are ready to be applied. Threads may share one."""

    def __init__(
        self,
        rules: FittedRules,
        item_filter: ItemFilter,
        n_items: int,
        unavailable: Indices = NO_INDICES,
    ) -> None:
        caps, new = rules.get(MAX_PER), rules.get(NEW_ITEMS, {})
        self.n_items = n_items
        self._seen = item_filter.seen
        self._caps: Caps = (NO_INDICES,) * 3
        if caps:
            self._caps = caps["indptr"], caps["groups"], caps["limits"]
        self._new = new.get("items", NO_INDICES)
        self._slots = int(new["slots"]) if len(self._new) else 0
        self._likeness = likeness_of(new)
        self._flags = np.zeros(n_items, np.uint8)
        self._flags[self._new] = _NEW
        self._flags[rules[BLOCK]["items"] if BLOCK in rules else NO_INDICES] = _OUT
        self._flags[unavailable] = _OUT
        self._room = max(n_items + len(self._caps[2]), len(self._likeness[1][0]))
        self.depths: dict[int, float] = {}
        """How far walks for each length have lately gone. It decides only how long they take."""

    @property
    def ruled_out(self) -> Indices:
        return np.flatnonzero(self._flags == _OUT).astype(np.int32)

    def walk(
        self, ranked: CandidateLists, requests: Requests, first: int, n: int, wishes: Wishes
    ) -> tuple[CandidateLists, int]:
        """For the requests from `first` on. Also the longest ranking that left its list short."""
        kept = CandidateLists.blank(len(ranked.lengths), n)
        seen = self._seen(requests)
        excluded, choices = wishes
        used_up = _walk(
            *ranked,
            first,
            (requests.indptr, requests.items, seen.indptr, seen.items),
            excluded,
            NO_INDICES if choices is None else choices,
            self._flags,
            self._caps,
            self._new,
            self._slots,
            self._likeness,
            scratch_places(self._room),
            *kept,
        )
        return kept, used_up


def walk_until_full(
    ranking: Callable[[int], CandidateLists],
    rulers: Sequence[Ruler],
    requests: Requests,
    first: int,
    n: int,
    wishes: Wishes = NO_WISHES,
) -> list[CandidateLists]:
    """Each ruler's lists. `ranking` gives the start of the requests' whole rankings, to a depth."""
    n_items, depths = rulers[0].n_items, rulers[0].depths
    usual = depths.get(n, 1.5 * n)
    depths[n] = max(n + 1, _AFTER_HIT * usual)
    depth = int(usual) + len(wishes.excluded)
    while True:
        ranked = ranking(depth := min(depth, n_items))
        kept, is_done = [], True
        for ruler in rulers:
            lists, used_up = ruler.walk(ranked, requests, first, n, wishes)
            kept.append(lists)
            is_done &= used_up < depth
        if is_done or depth == n_items:
            return kept
        depths[n] = _AFTER_MISS * usual
        depth *= _DEEPER


@kernel
def _walk(
    ranked: Indices,
    ranked_scores: Float64Array,
    ranked_lengths: Indices,
    first: int,
    known: tuple[Int64Array, Indices, Int64Array, Indices],
    excluded: Indices,
    choices: Indices,
    flags: Flags,
    caps: Caps,
    new: Indices,
    slots: int,
    likeness: Likeness,
    places: Indices,
    items: Indices,
    scores: Float64Array,
    lengths: Indices,
) -> int:
    """The last places of each ten go to new items, as far as the ten has too few by itself."""
    indptr, own, seen_indptr, seen_items = known
    n, used_up = items.shape[1], 0
    for row in range(len(items)):
        request, length = first + row, 0
        alike, seen = new[:0], seen_items[:0]
        if slots:  # a ranking has no seen item, but the new ones may
            alike = most_alike(own[indptr[request] : indptr[request + 1]], new, likeness, places)
            seen = seen_by(seen_indptr, seen_items, request)
        closed = np.empty(len(excluded) + len(seen) + n + 1, np.int32)
        n_closed = _add_all(seen, closed, _add_all(excluded, closed, 0, places), places)
        groups, used = np.empty(len(caps[2]) + 1, np.int32), np.empty(len(caps[2]) + 1, np.int32)
        n_groups = rank = next_new = new_in_ten = 0
        score = ranked_scores[row, 0] if ranked_lengths[row] else 0.0

        while length < n and ranked_lengths[row]:
            is_due = _TEN - length % _TEN <= slots - new_in_ten
            if is_due and next_new < len(alike) + len(new):
                item = new[alike[next_new] if next_new < len(alike) else next_new - len(alike)]
                own_score = score
                next_new += 1
                if len(choices) and not _is_among(item, choices):
                    continue
            elif rank < ranked_lengths[row]:
                item, own_score = ranked[row, rank], ranked_scores[row, rank]
                rank += 1
            else:
                break
            is_open = flags[item] != _OUT and place_of(item, closed, n_closed, places) == n_closed
            if not (is_open and _has_room(item, caps, groups, used, n_groups, places)):
                continue
            n_closed += add(item, closed, n_closed, places) == n_closed
            n_groups = _count(item, caps, groups, used, n_groups, places)
            score = min(score, own_score)
            items[row, length], scores[row, length] = item, score
            length += 1
            new_in_ten = new_in_ten + (flags[item] == _NEW) if length % _TEN else 0
        lengths[row] = length
        used_up = max(used_up, ranked_lengths[row] * (length < n))
    return used_up


@kernel
def _add_all(items: Indices, members: Indices, count: int, places: Indices) -> int:
    for item in items:
        count += add(item, members, count, places) == count
    return count


@kernel
def _is_among(item: int, ascending: Indices) -> bool:
    at = np.searchsorted(ascending, item)
    return bool(at < len(ascending) and ascending[at] == item)


@kernel
def _has_room(
    item: int, caps: Caps, groups: Indices, used: Indices, count: int, places: Indices
) -> bool:
    """The `groups` that the list has are a set, whose numbers go on from those of the items."""
    indptr, own_groups, limits = caps
    for at in range(indptr[item] if len(indptr) else 0, indptr[item + 1] if len(indptr) else 0):
        place = place_of(len(indptr) - 1 + own_groups[at], groups, count, places)
        if place < count and used[place] == limits[own_groups[at]]:
            return False
    return True


@kernel
def _count(
    item: int, caps: Caps, groups: Indices, used: Indices, count: int, places: Indices
) -> int:
    indptr, own_groups, _ = caps
    for at in range(indptr[item] if len(indptr) else 0, indptr[item + 1] if len(indptr) else 0):
        used[count] = 0
        place = add(len(indptr) - 1 + own_groups[at], groups, count, places)
        used[place] += 1
        count += place == count
    return count
