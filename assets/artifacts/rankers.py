"""The artifacts of the second stage."""

from dataclasses import replace
from typing import Any

from assets.artifacts.base import Artifact
from assets.artifacts.retrieval import StoredMerge
from recs_core.errors import InputError
from recs_core.experiment.stages.reranking import SecondStage
from recs_core.rankers.learners import CustomRanker
from recs_core.rankers.ranker import Ranker


class ContendersArtifact(Artifact):
    names: list[str]


class RankersArtifact(Artifact):
    """It has each ranker's arrays, and the table `validation`."""

    plans: dict[str, dict[int, StoredMerge]]
    rankers: dict[str, dict[str, Any]]
    own_code: str

    def load(self) -> SecondStage:
        return SecondStage(
            self.plans, {name: self._ranker(at, name) for at, name in enumerate(self.rankers)}
        )

    def _ranker(self, at: int, name: str) -> Ranker:
        ranker = Ranker.described(self.rankers[name], self.files.arrays(f"ranker{at}"))
        if not isinstance(ranker.learner, CustomRanker):
            return ranker
        if (learner := ranker.learner.pinned()).own_code() != self.own_code:
            raise InputError("the code of the ranker changed after it was benchmarked. Run again.")
        return replace(ranker, learner=learner)


class TopListsArtifact(Artifact):
    """It also has the table `held_out`."""

    blocks: int

    def list_files(self) -> list[str]:
        return [self.files.path(f"top{block}.parquet") for block in range(self.blocks)]
