"""A batch's lists under rules. A walk may go far past any ranking that was made beforehand."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.numerics.parallel import spans, thread_map
from recs_core.rankers.ranker import Reranker
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators.base import ReadyGenerator
from recs_core.retrieval.rankings import Rankings
from recs_core.retriever.recipe import Recipe
from recs_core.retriever.rules.walk import Ruler, walk_until_full

Key = TypeVar("Key")

_MOST_SLOTS = 20_000_000
"""A part has so few requests that all its generators could rank the whole catalogue."""
_MOST_REQUESTS = 256


class DeepRankings:
    """Generators' lists for some requests, which are made again when they are wanted deeper."""

    def __init__(
        self, generators: Mapping[str, ReadyGenerator], train: Interactions, requests: Requests
    ) -> None:
        self._generators = generators
        self._rankings = Rankings.blank(generators, 0, train, requests)

    def to(self, depth: int) -> Rankings:
        _, items, _, _, train, requests, _ = self._rankings
        if items.shape[2] < min(depth, train.n_items):
            depth = max(depth, 2 * items.shape[2])
            self._rankings = Rankings.blank(self._generators, depth, train, requests)
            for name, generator in self._generators.items():
                generator.rank_into(self._rankings.lists(name), requests)
        return self._rankings

    def obeying(
        self, rulers: Sequence[Ruler], recipe: Recipe, n: int, reranker: Reranker | None = None
    ) -> list[CandidateLists]:
        """Under each ruler. A request that the rules leave with nothing gets the fallback."""
        own = self._walked(rulers, recipe, n, reranker)
        if not recipe.fallback or all(lists.lengths.all() for lists in own):
            return own
        cold = self._walked(rulers, Recipe(recipe.cold_merge), n, reranker)
        return [a.replacing(a.lengths == 0, b) for a, b in zip(own, cold, strict=True)]

    def _walked(
        self, rulers: Sequence[Ruler], recipe: Recipe, n: int, reranker: Reranker | None
    ) -> list[CandidateLists]:
        """A ranker orders the first `n` candidates, and the rest follow."""
        requests = self._rankings.requests
        n = min(n, requests.n_items)
        ranking = partial(self._ranking, recipe, n)
        if not reranker:
            return walk_until_full(ranking, rulers, requests, 0, n)
        head = reranker.scored(ranking(n), requests).best_first()
        return walk_until_full(
            lambda depth: head.followed_by(ranking(depth)), rulers, requests, 0, n
        )

    def _ranking(self, recipe: Recipe, n: int, depth: int) -> CandidateLists:
        return recipe.candidates(self.to(recipe.depth(n, depth)), n, depth)


def in_parts(
    make: Callable[[DeepRankings], Mapping[Key, CandidateLists]],
    generators: Mapping[str, ReadyGenerator],
    train: Interactions,
    requests: Requests,
) -> dict[Key, CandidateLists]:
    """The lists that `make` gives for a few requests at a time, put together."""
    size = min(_MOST_REQUESTS, _MOST_SLOTS // (train.n_items * len(generators)) + 1)
    parts = thread_map(
        lambda span: make(DeepRankings(generators, train, requests.span(span))),
        spans(requests.count, size) or [slice(0)],
    )
    return {key: CandidateLists.stacked([part[key] for part in parts]) for key in parts[0]}
