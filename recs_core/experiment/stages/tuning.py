"""Tuning a generator, and ranking with it for the requests that others learn from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from recs_core.experiment.search import search
from recs_core.experiment.stage import FoldStage, Inputs, Lazy, Output, Stage
from recs_core.experiment.stages.splitting import Fold
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators.base import Generator, Model
from recs_core.retrieval.merges.validation import ValidationLists
from recs_core.retrieval.rankings import Rankings
from recs_core.splits.splitter import Split


@dataclass(frozen=True)
class Tuned:
    generator: Generator
    trials: pl.DataFrame
    lists: list[Lazy[CandidateLists]]
    """For the validation split and, in a backtest, for each one before it."""


@dataclass(frozen=True, eq=False)
class Tune(FoldStage[Tuned]):
    """The best settings of {generator_name} on validation, and its lists there."""

    GROUP = "tuning"

    validation: Stage[Fold]
    generator_name: str
    generator: Generator
    largest_budget: int
    depth: int
    horizons: int

    def run(self, inputs: Inputs) -> Output[Tuned]:
        validation = inputs[self.validation]
        generator, trials, latest = search(
            self.generator, validation.load, self.largest_budget, self.depth
        )
        splits = validation.with_earlier(self.horizons)
        next(splits)  # the search has ranked for it
        lists = [latest, *(fit_and_rank(generator, split, self.depth) for split in splits)]
        return Output(Tuned(generator, trials, [*map(Lazy.of, lists)]))


def fit_and_rank(generator: Generator, split: Split, depth: int) -> CandidateLists:
    model = Model.fit(generator, split.train)
    return model.rank(split.train, split.batch().requests, split.item_filter, depth)


class PastSplit(NamedTuple):
    """A split within the train rows, and every tuned generator's lists for its requests."""

    split: Split
    lists: ValidationLists


@dataclass(frozen=True)
class Past:
    """The stages behind what merges and rankers learn from."""

    validation: Stage[Fold]
    tunings: Mapping[str, Stage[Tuned]]

    def generators(self, fold: Inputs) -> dict[str, Generator]:
        return {name: fold[stage].generator for name, stage in self.tunings.items()}

    def splits(self, fold: Inputs, most: int) -> list[PastSplit]:
        """The validation split comes first."""
        tuned = {name: fold[stage] for name, stage in self.tunings.items()}
        past = []
        for number, split in enumerate(fold[self.validation].with_earlier(most)):
            requests, held_out = split.batch()
            lists = {name: each.lists[number].load() for name, each in tuned.items()}
            rankings = Rankings.of(lists, split.train, requests)
            past.append(
                PastSplit(
                    split, ValidationLists(rankings, held_out, split.item_filter.allow_repeats)
                )
            )
        return past
