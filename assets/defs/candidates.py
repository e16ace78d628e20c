"""Every retriever's candidates at one budget, and the files in which all lists are kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import dagster as dg
import polars as pl

from assets.artifacts.base import Artifact, Offenders
from assets.artifacts.code import digest
from assets.artifacts.data import SplitArtifact
from assets.artifacts.retrieval import LearnedMergesArtifact, put_lists, read_lists
from assets.artifacts.storage import ArtifactFiles
from assets.artifacts.store import code_version
from assets.dataset import Dataset
from assets.defs.folds import by_fold
from assets.defs.io import FoldInputs, blocking_checks, key, keys, stored
from recs_core.data.interactions import Interactions
from recs_core.experiment.stages import merging
from recs_core.experiment.suite import Suite
from recs_core.numerics.parallel import distribute, thread_map
from recs_core.progress import with_progress
from recs_core.retrieval.merges import MERGES, Plan
from recs_core.retrieval.merges.base import stored_budget
from recs_core.retrieval.rankings import Rankings
from recs_core.splits.splitter import Split


def plan_inputs(suite: Suite) -> list[str]:
    return ["learned_merges"] if suite.needs_validation else []


def load_plans(fold: FoldInputs, suite: Suite) -> dict[str, Plan]:
    """Every retriever, for an asset that has `plan_inputs`."""
    learned = (fold.input(name, LearnedMergesArtifact).plans for name in plan_inputs(suite))
    return suite.plans(next(learned, {}))


@dataclass(frozen=True)
class StoredLists:
    """Where each list is. It is small, so it can be sent to a Dask worker."""

    split: SplitArtifact
    plans: Mapping[str, Plan]
    rankings: Mapping[str, ArtifactFiles]
    candidates: Mapping[int, ArtifactFiles]

    @staticmethod
    def inputs(suite: Suite, budgets: tuple[int, ...]) -> list[str]:
        """The `deps` of an asset that reads the rankings, and the candidates at these budgets."""
        rankings = (f"rankings/{name}" for name in suite.generators)
        return ["split", *plan_inputs(suite), *rankings, *(f"candidates/n{n}" for n in budgets)]

    @classmethod
    def of(cls, fold: FoldInputs, suite: Suite, budgets: tuple[int, ...]) -> Self:
        return cls(
            fold.input("split", SplitArtifact),
            load_plans(fold, suite),
            {name: fold.input(f"rankings/{name}", Artifact).files for name in suite.generators},
            {n: fold.input(f"candidates/n{n}", Artifact).files for n in budgets},
        )

    @property
    def blocks(self) -> range:
        return range(len(self.split.load().blocks))

    def path(self, retriever: str, n: int, block: int) -> str:
        """The file whose lists start with a retriever's candidates at a budget."""
        if retriever in self.rankings:
            return self.rankings[retriever].path(f"block{block}.parquet")
        files = self.candidates[stored_budget(self.plans[retriever], n)]
        return files.path(_merged_file(retriever, block))

    def load_rankings(self, block: int, train: Interactions, histories: Interactions) -> Rankings:
        lists = thread_map(lambda name: read_lists(self.path(name, 0, block)), self.rankings)
        return Rankings.of(dict(zip(self.rankings, lists, strict=True)), train, histories)


def _merged_file(retriever: str, block: int) -> str:
    return f"{digest(retriever)[:8]}-block{block}.parquet"


def candidates(dataset: Dataset, n: int) -> dg.AssetsDefinition:
    suite = dataset.suite
    fixed = (dict.fromkeys(suite.budgets, m) for m in suite.merges.values() if not m.learns)
    merges = [[MERGES.dump(plan[n]), stored_budget(plan, n) == n] for plan in fixed]

    @dg.asset(
        key=key(dataset, f"candidates/n{n}"),
        deps=keys(dataset, *StoredLists.inputs(suite, ())),
        description=f"Every retriever's {n} candidates for each user. A list that is the start of "
        "a longer one is stored and checked there.",
        group_name="lists",
        kinds={"numba", "parquet"},
        check_specs=blocking_checks(key(dataset, f"candidates/n{n}"), merging.CHECKS),
        code_version=code_version(
            __name__,
            merging,
            "recs_core.retrieval.merges",
            settings=[merges, n == suite.budgets[-1]],
        ),
    )
    @stored
    @by_fold()
    def asset(fold: FoldInputs, output: ArtifactFiles) -> Artifact:
        lists, address = StoredLists.of(fold, suite, ()), output.address
        here = {name: plan[n] for name, plan in lists.plans.items() if stored_budget(plan, n) == n}

        def merge(split: Split, block: int) -> tuple[ArtifactFiles, list[pl.DataFrame]]:
            histories, part = split.block(split.blocks[block]).histories, ArtifactFiles(address)
            rankings = lists.load_rankings(block, split.train, histories)

            def merge_one(name: str) -> pl.DataFrame:
                merged = merging.candidates(name, here[name], rankings, split.item_filter, n)
                if name not in lists.rankings:
                    put_lists(part, _merged_file(name, block), merged.value, histories, False)
                return merged.offenders["valid_lists"]

            return part, thread_map(merge_one, here)

        faults, blocks = [], lists.blocks if here else range(0)
        parts = distribute(merge, lists.split.load, blocks)
        for part, found in with_progress(f"candidates/n{n}, blocks of users", parts, len(blocks)):
            output.join(part)
            faults += found
        return Artifact(
            files=output,
            checks={"valid_lists": Offenders.of(pl.concat(faults or [pl.DataFrame()]))},
            metadata={"retrievers": len(lists.plans), "stored_here": len(here)},
        )

    return asset
