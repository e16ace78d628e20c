"""The races against skrecsys, implicit and ranx on one split.

Peers get their fastest fair use: integer indices for ids, rows sliced beforehand, and their
lowest-level call that does the whole job.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import ranx
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender, NearestNeighboursScorer
from scipy.sparse import csr_matrix
from skrecsys import recommendation as sk
from skrecsys.compose import ReciprocalRankFusion
from skrecsys.compose._candidates import retrieve, retrieve_union
from threadpoolctl import threadpool_limits

from benchmarks.race import US, Entrant, Result, each_request, race
from recs_core.data.indexing import index_of
from recs_core.experiment.suite import Suite, SuiteSettings
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import GENERATORS, Model
from recs_core.retrieval.merges.validation import mean_recall
from recs_core.retrieval.rankings import Rankings
from recs_core.retriever.fitted import Candidates, Retriever
from recs_core.retriever.recipe import longest_budget, plan_of
from recs_core.splits.splitter import Split

SUITE = Suite.of(SuiteSettings())
PLANS = {
    name: plan_of(dict.fromkeys(SUITE.budgets, merge)) for name, merge in SUITE.retrievers.items()
}
SKRECSYS: dict[str, Callable[[], Any]] = {
    "BM25": partial(sk.BM25Recommender, n_neighbors=20, k1=1.2, b=0.75, n_jobs=-1),
    "EASE": partial(sk.EASE, l2_reg=500, n_jobs=-1),
    "ItemKNN": partial(sk.ItemKNNRecommender, n_neighbors=50, shrink=0, n_jobs=-1),
    "RP3Beta": partial(sk.RP3Beta, n_neighbors=100, alpha=1, beta=0.6, n_jobs=-1),
    "MostPopular": sk.MostPopularRecommender,
}
# implicit counts an item among its own neighbours.
IMPLICIT = {"BM25": partial(BM25Recommender, K=20), "ItemKNN": partial(CosineRecommender, K=51)}
_REQUESTS = 2000


class Races:
    def __init__(self, split: Split, names: Collection[str] = SKRECSYS, depth: int = 200) -> None:
        self.split, self.train, self.depth = split, split.train, depth
        self.histories, self.held_out = split.batch(slice(split.n_judged))
        self.users = index_of(self.held_out.user_ids, self.train.user_ids).to_numpy().astype(int)
        self.pairs = np.column_stack([self.train.groups(), self.train.items]).astype(np.int64)
        self.matrix = csr_matrix(self.train.matrix)
        self.sample = np.random.default_rng(0).permutation(len(self.users))[:_REQUESTS]
        self.index = {item_id: at for at, item_id in enumerate(self.train.item_ids)}
        self.ours = {name: self._fit_ours(name) for name in names}
        self.skrecsys = {name: self._fit_skrecsys(name) for name in names}
        self.implicit = {name: self._fit_implicit(name) for name in names if name in IMPLICIT}

    def on_movielens(self, large: bool) -> Iterator[Result]:
        for name in SKRECSYS:
            yield from self.single_request(name)
        yield from map(self.request_with_history, SKRECSYS)
        yield from map(self.merged_request, [n for n, m in SUITE.merges.items() if m.fills_in])
        yield from map(self.all_users, SKRECSYS)
        yield from map(self.fit, SKRECSYS)
        yield self.fit_als()
        if not large:  # the peer would take minutes
            yield self.all_cells(3)
        yield self.fuse_and_judge()

    def on_large_catalogue(self) -> Iterator[Result]:
        for name in self.ours:
            yield self.fit(name, rounds=1)
            yield self.all_users(name, rounds=1)
            yield from self.single_request(name, rounds=1)
            yield self.request_with_history(name)

    def single_request(self, name: str, rounds: int = 7) -> list[Result]:
        """One result for each peer."""
        model = self.skrecsys[name]
        entrants = {
            US: self._our_requests(name),
            "skrecsys": self._requests(
                lambda user: model.recommend(user, n_recommendations=100),
                self._queries(),
                lambda answer: answer[0][0],
            ),
        }
        if knn := self.implicit.get(name):
            rows = [(user, self.matrix[user]) for user in self.users[self.sample]]
            entrants["implicit"] = self._requests(
                lambda row: knn.recommend(*row, N=100), rows, lambda answer: answer[0]
            )
        result = race("One request, N = 100", name, entrants, rounds, _tolerance(name))
        return [result.against(peer) for peer in entrants if peer != US]

    def request_with_history(self, name: str) -> Result:
        """The peer is our own request for a known user."""
        retriever, rows = self._retriever(name), self.histories
        with_history = self._requests(
            lambda history: retriever.retrieve(None, 100, history=history),
            [rows.item_ids.gather(rows.rows_of(user)[0]).to_list() for user in self.sample],
            self._indices,
        )
        entrants = {US: with_history, "a known user": self._our_requests(name)}
        return race("One request with a history", name, entrants, tolerance=0.05)

    def merged_request(self, name: str) -> Result:
        members = [self.skrecsys[member] for member in SUITE.merges[name].members]
        theirs = self._requests(
            partial(retrieve_union, members, n_retrieved=100, min_retrieved=0),
            self._queries(),
            lambda answer: answer[0][:, 1],
        )
        entrants = {US: self._our_requests(name), "skrecsys": theirs}
        return race("One merged request with fill-in, N = 100", name, entrants)

    def all_users(self, name: str, rounds: int = 7) -> Result:
        entrants = {
            US: Entrant(partial(self._rank, self.ours[name]), self._our_recall),
            "skrecsys": Entrant(partial(self._rank_skrecsys, self.skrecsys[name]), self._recall),
        }
        if knn := self.implicit.get(name):
            entrants["implicit"] = Entrant(partial(self._rank_implicit, knn), self._recall)
        return race(f"All users, N = {self.depth}", name, entrants, rounds, _tolerance(name))

    def fit(self, name: str, rounds: int = 5) -> Result:
        entrants = {
            US: Entrant(partial(self._fit_ours, name), lambda m: self._our_recall(self._rank(m))),
            "skrecsys": Entrant(
                partial(self._fit_skrecsys, name), lambda m: self._recall(self._rank_skrecsys(m))
            ),
        }
        if name in IMPLICIT:
            entrants["implicit"] = Entrant(
                partial(self._fit_implicit, name), lambda m: self._recall(self._rank_implicit(m))
            )
        return race("Fit", name, entrants, rounds, _tolerance(name))

    def fit_als(self) -> Result:
        als = GENERATORS.parse(
            {"kind": "ALS", "factors": 64, "l2": 30, "alpha": 1, "iterations": 10}
        )
        confidence = csr_matrix(2 * (self.matrix > 0), dtype=np.float32)

        def theirs() -> Any:
            with threadpool_limits(1, "blas"):  # as implicit advises
                model = AlternatingLeastSquares(64, 30, iterations=10, random_state=0)
                model.fit(confidence, show_progress=False)
            return model

        entrants = {
            US: Entrant(
                lambda: Model.fit(als, replace(self.train)),
                lambda m: self._our_recall(self._rank(m)),
            ),
            "implicit": Entrant(theirs, lambda model: self._recall(self._rank_implicit(model))),
        }
        return race("Fit", "ALS", entrants, rounds=5, tolerance=0.01)

    def all_cells(self, rounds: int) -> Result:
        def ours() -> list[float]:
            lists = {name: self._rank(model) for name, model in self.ours.items()}
            rankings, cells = Rankings.of(lists, self.train, self.histories), []
            for plan in PLANS.values():
                homes = {n: longest_budget(plan, n) for n in plan}
                made = {home: plan[home].candidates(rankings, home) for home in set(homes.values())}
                cells += [mean_recall(made[home], self.held_out, n) for n, home in homes.items()]
            return cells

        fusions = {
            name: ReciprocalRankFusion([SKRECSYS[member]() for member in merge.members]).fit(
                self.pairs, self.train.values
            )
            for name, merge in SUITE.merges.items()
            if merge.KIND == "rrf"
        }

        def cell(name: str, n: int) -> float:
            ask = {"queries": self.users, "n_retrieved": n, "min_retrieved": 0}
            if name in self.skrecsys:
                pairs, _, lengths, _ = retrieve(self.skrecsys[name], **ask)
            elif name in fusions:
                fusions[name].n_retrieved = n
                pairs, _, lengths, _ = retrieve(fusions[name], **ask)
            else:
                members = [self.skrecsys[member] for member in SUITE.merges[name].members]
                pairs, _, lengths, _ = retrieve_union(members, **ask)
            lists = CandidateLists.from_flat(
                pairs[:, 1].astype(np.int32), 0.0, lengths.astype(np.int32)
            )
            return mean_recall(lists, self.held_out, n)

        def theirs() -> list[float]:
            return [cell(name, n) for name in PLANS for n in SUITE.budgets]

        entrants = {US: Entrant(ours, np.mean), "skrecsys": Entrant(theirs, np.mean)}
        return race("All 75 cells, from fitted models", "", entrants, rounds)

    def fuse_and_judge(self) -> Result:
        """ranx starts from lists, so here both sides do."""
        lists = {name: self._rank(self.ours[name]) for name in ("BM25", "EASE")}
        rankings = Rankings.of(lists, self.train, self.histories)
        users = self.held_out.user_ids
        runs = [
            ranx.Run(
                {
                    user: {str(item): float(200 - at) for at, item in enumerate(row)}
                    for user, row in zip(users, each.items, strict=True)
                }
            )
            for each in lists.values()
        ]
        answers = np.split(self.held_out.items, self.held_out.indptr[1:-1])
        qrels = ranx.Qrels(
            {
                user: dict.fromkeys(map(str, row), 1)
                for user, row in zip(users, answers, strict=True)
            }
        )
        entrants = {
            US: Entrant(
                lambda: mean_recall(
                    PLANS["BM25+EASE RRF"][200].candidates(rankings, 200), self.held_out, 200
                ),
                float,
            ),
            "ranx": Entrant(
                lambda: ranx.evaluate(qrels, ranx.fuse(runs, None, "rrf"), "recall@200"), float
            ),
        }
        return race("RRF and its recall, from lists", "BM25+EASE", entrants, 3, 0.002)

    def _fit_ours(self, name: str) -> Model:
        return Model.fit(SUITE.generators[name], replace(self.train))  # which has no R yet

    def _fit_skrecsys(self, name: str) -> Any:
        return SKRECSYS[name]().fit(self.pairs, self.train.values)

    def _fit_implicit(self, name: str) -> Any:
        model = IMPLICIT[name]()
        model.fit(self.matrix, show_progress=False)
        if name == "ItemKNN":  # ours sums over the candidate's own neighbours
            model.similarity = model.similarity.T.tocsr()
            model.scorer = NearestNeighboursScorer(model.similarity)
        return model

    def _rank(self, model: Model) -> CandidateLists:
        return model.rank(self.train, self.histories, self.split.item_filter, self.depth)

    def _rank_skrecsys(self, model: Any) -> Any:
        return model.recommend(self.users, n_recommendations=self.depth)[0]

    def _rank_implicit(self, model: Any) -> Any:
        return model.recommend(self.users, self.matrix[self.users], N=self.depth)[0]

    def _queries(self) -> list[Any]:
        return list(self.users[self.sample, None])

    def _retriever(self, name: str) -> Retriever:
        return Retriever(name, PLANS[name], self.ours, self.train, self.split.item_filter)

    def _our_requests(self, name: str) -> Entrant:
        retriever, users = self._retriever(name), self.held_out.user_ids.gather(self.sample)
        return self._requests(lambda u: retriever.retrieve(u, 100), users.to_list(), self._indices)

    def _indices(self, answer: Candidates) -> list[int]:
        return [self.index[item_id] for item_id in answer.item_ids]

    def _requests(
        self, request: Callable[[Any], Any], users: list[Any], items: Callable[[Any], Any]
    ) -> Entrant:
        return Entrant(
            partial(each_request, request, users),
            lambda answers: self._recall(map(items, answers), self.sample),
            own_clock=True,
        )

    def _our_recall(self, lists: CandidateLists) -> float:
        return self._recall(row[:n] for row, n in zip(lists.items, lists.lengths, strict=True))

    def _recall(self, lists: Iterable[Any], users: Iterable[int] | None = None) -> float:
        answers = np.split(self.held_out.items, self.held_out.indptr[1:-1])
        asked = answers if users is None else [answers[user] for user in users]
        return float(np.mean([np.isin(a, row).mean() for a, row in zip(asked, lists, strict=True)]))


def _tolerance(name: str) -> float:
    """implicit gives no filler, and lets seen items take up slots, so its lists are shorter."""
    return 0.03 if name in IMPLICIT else 0.001
