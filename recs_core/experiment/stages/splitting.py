"""Dividing rows into train and held-out, and the train rows once more for validation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import polars as pl

from recs_core.data.fingerprint import fingerprint
from recs_core.data.interactions import Interactions
from recs_core.evaluation.integrity import leaking_rows, overlapping_rows
from recs_core.experiment.blocking import blocked_ids
from recs_core.experiment.stage import FoldStage, Inputs, Lazy, Output, Stage
from recs_core.experiment.stages.loading import Loaded
from recs_core.notes import Note
from recs_core.reading.sources import Source
from recs_core.splits import SplitRule, folds
from recs_core.splits.account import describe_folds, describe_split, suggest_backtest
from recs_core.splits.leaks import describe_leaks, item_numbers, leaking
from recs_core.splits.splitter import Split, SplitCounts, Splitter

_OVERLAP = {"no_overlap": "No held-out pair is there twice, or is in train unless repeats count."}
_TIME_LEAK = {"no_time_leak": "No held-out row comes before the train rows that it should follow."}


@dataclass(frozen=True)
class Fold:
    """A split, and what can be said of it without reading it."""

    split: Lazy[Split]
    splitter: Splitter
    """Its own, which knows nothing of a backtest's other folds."""
    counts: SplitCounts
    dropped: dict[str, int]
    blocks: int
    cut: int | None
    last_time: int | None
    """Of the held-out rows."""
    fingerprint: str
    identities: tuple[str, ...] = ()
    """Of a validation split, and of those before it that are learned from."""

    def load(self) -> Split:
        return self.split.load()

    def inner_splits(self, count: int) -> Iterator[Split]:
        """The validation split and, in a backtest, those before it: at most so many in all."""
        return validation_of(self).require().with_earlier(count)

    def with_earlier(self, count: int) -> Iterator[Split]:
        """Its own split and, in a backtest, those before it: at most so many in all."""
        yield (split := self.load())
        for earlier in islice(folds.earlier(self.splitter, split), count - 1):
            yield Output(earlier, offenders=_offenders(earlier, self.splitter.rule)).require()


@dataclass(frozen=True, eq=False)
class Divide(FoldStage[Fold]):
    """The rows to fit on, and the held-out rows that retrievers are judged on.

    It makes the folds that later stages run for.
    """

    GROUP = "data"

    rows: Stage[Loaded]
    splitter: Splitter
    eligible: Source | None
    has_time_column: bool
    has_times: bool
    """Whether the rows on both sides have an order."""
    block: str | None = None

    @property
    def checks(self) -> Mapping[str, str]:
        return _checks(None if self.splitter.is_given else self.splitter.rule, self.has_times)

    def run(self, inputs: Inputs) -> Output[Fold]:
        return next(self.folds(inputs))

    def folds(self, inputs: Inputs) -> Iterator[Output[Fold]]:
        """The latest first."""
        loaded, splitter = inputs[self.rows], self.splitter
        if self.eligible:
            splitter = replace(splitter, eligible=self.eligible.item_ids())
        rows = loaded.rows.load()
        if self.block:
            test_ids = loaded.test.load().item_ids if loaded.test else None
            splitter = replace(splitter, blocked=blocked_ids(self.block, rows, test_ids))
        if item_numbers(rows):
            splitter = replace(splitter, leaks=self._leaks(loaded, rows))
        if loaded.test:
            given = splitter.given(rows, loaded.test.load())
            made = iter([_checked(given, splitter, None)])
        else:
            splits = folds.folds(splitter, rows)
            made = (_checked(each, splitter, splitter.rule) for each in splits)
        return (replace(each, notes=list(self._describe(each))) for each in made)

    def _leaks(self, loaded: Loaded, rows: Interactions) -> tuple[str, ...]:
        if loaded.test:
            return leaking(loaded.all_rows(), rows)
        if self.splitter.rule.BY_TIME and rows.times is None:  # the splitter will say so
            return ()
        return leaking(rows, rows.only(folds.earliest_train(self.splitter, rows)))

    def notes(self, folds: Sequence[Fold], of_latest: Sequence[Note]) -> list[Note]:
        """Of all the folds together."""
        if not self.splitter.rule.is_backtest:
            return list(of_latest)
        cuts = [fold.cut or 0 for fold in folds]
        notes = list(describe_folds(self.splitter.rule, cuts, folds[0].last_time or 0))
        for note in of_latest:
            start = "in the latest fold, " if note.warns else "In the latest fold: "
            notes.append(replace(note, text=start + note.text))
        return notes

    def _describe(self, made: Output[Fold]) -> Iterator[Note]:
        split = made.value.load()
        yield from describe_split(split, self.splitter.ties, self.has_time_column)
        if leaks := made.value.splitter.leaks:
            yield describe_leaks(leaks)
        if early := len(made.offenders.get("no_time_leak", ())):
            text = f"{early:,} held-out rows are earlier than a train row of the same user."
            yield Note.warning("time_leak", text)
        if self.has_time_column and not (self.splitter.is_given or self.splitter.rule.period):
            yield from suggest_backtest(split)


@dataclass(frozen=True, eq=False)
class Validate(FoldStage[Fold]):
    """The train rows, split again by the same rule."""

    GROUP = "tuning"

    split: Stage[Fold]
    is_in_order: bool
    horizons: int

    @property
    def checks(self) -> Mapping[str, str]:
        return _OVERLAP | _TIME_LEAK if self.is_in_order else _OVERLAP

    def run(self, inputs: Inputs) -> Output[Fold]:
        made = validation_of(inputs[self.split])
        splits = made.value.with_earlier(self.horizons)
        identities = tuple(f"{each.train.now}-{fingerprint(*each.parts())}" for each in splits)
        return replace(made, value=replace(made.value, identities=identities))


def validation_of(outer: Fold) -> Output[Fold]:
    splitter = outer.splitter
    return _checked(folds.validation(splitter, outer.load()), splitter, splitter.rule)


def _checks(rule: SplitRule | None, has_times: bool) -> dict[str, str]:
    """Without times, or under a random split, there is no order to check."""
    is_in_order = has_times and (rule is None or rule.BY_TIME)
    return _OVERLAP | _TIME_LEAK if is_in_order else _OVERLAP


def _offenders(split: Split, rule: SplitRule | None) -> dict[str, pl.DataFrame]:
    offenders = {"no_overlap": overlapping_rows(split)}
    has_times = split.train.times is not None and split.held_out.times is not None
    if "no_time_leak" in _checks(rule, has_times):
        offenders["no_time_leak"] = leaking_rows(split, rule)
    return offenders


def _checked(split: Split, splitter: Splitter, rule: SplitRule | None) -> Output[Fold]:
    """`rule` is what made the split, or None for the user's own."""
    train, times = split.train, split.held_out.times
    fold = Fold(
        Lazy.of(split),
        replace(splitter, rule=splitter.rule.at_cut(train.now)),
        split.counts,
        split.dropped,
        len(split.blocks),
        train.now,
        None if times is None else int(times.max()),
        fingerprint(*split.parts()),
    )
    # The user's own held-out file may be a random sample by design.
    return Output(fold, (), _offenders(split, rule), only_warn=() if rule else tuple(_TIME_LEAK))
