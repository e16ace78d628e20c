"""Tuning a generator, and ranking with it for the requests that others learn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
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
    lists: dict[str, Lazy[CandidateLists]]
    """For the validation split and, in a backtest, for each one before it, by its identity."""


@dataclass(frozen=True, eq=False)
class Tune(FoldStage[Tuned]):
    """The best settings of {generator_name} on validation, and its lists there."""

    GROUP = "tuning"
    SHARES_WORK = True

    validation: Stage[Fold]
    generator_name: str
    generator: Generator
    largest_budget: int
    depth: int

    def run(self, inputs: Inputs) -> Output[Tuned]:
        return self.run_beside(inputs, ())

    def run_beside(self, inputs: Inputs, others: Sequence[Tuned]) -> Output[Tuned]:
        """Neighbouring folds have all their earlier splits but one in common."""
        validation = inputs[self.validation]
        latest, *earlier = validation.identities

        def at_hand(identity: str, generator: Generator) -> CandidateLists | None:
            alike = (each for each in others if each.generator == generator)
            return next((e.lists[identity].load() for e in alike if identity in e.lists), None)

        generator, trials, of_latest = search(
            self.generator,
            validation.load,
            self.largest_budget,
            self.depth,
            partial(at_hand, latest),
        )
        found = {latest: of_latest} | {each: at_hand(each, generator) for each in earlier}
        lists = {identity: own for identity, own in found.items() if own is not None}
        if len(lists) < len(found):
            for identity, split in zip(found, validation.with_earlier(len(found)), strict=True):
                if identity not in lists:
                    lists[identity] = fit_and_rank(generator, split, self.depth)
        return Output(Tuned(generator, trials, {each: Lazy.of(lists[each]) for each in found}))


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
        validation = fold[self.validation]
        for identity, split in zip(
            validation.identities, validation.with_earlier(most), strict=False
        ):
            requests, held_out = split.batch()
            lists = {name: each.lists[identity].load() for name, each in tuned.items()}
            rankings = Rankings.of(lists, split.train, requests)
            past.append(
                PastSplit(
                    split, ValidationLists(rankings, held_out, split.item_filter.allow_repeats)
                )
            )
        return past
