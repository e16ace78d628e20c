"""A backtest's splits: consecutive horizons, each held out from a fit on all before it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from recs_core.data.interactions import Interactions
from recs_core.data.moments import moment_name
from recs_core.errors import InputError
from recs_core.numerics.arrays import Mask
from recs_core.splits.base import SplitRule
from recs_core.splits.splitter import Split, Splitter
from recs_core.splits.time_cut import USUAL_FOLDS, TimeCut

VALIDATION_REQUESTS = 10_000
"""Merges are learned with all their requests' lists in memory, and gain little from more."""
_LEAST_SHARE = 0.05
_MOST_EMPTY = 7
"""So many horizons in a row may judge no one, as when a shop is closed, and be passed over."""


def folds(splitter: Splitter, data: Interactions) -> Iterator[Split]:
    """The latest first. A rule that is no backtest has one."""
    rule = splitter.rule
    data = splitter.usable(data)
    if not (isinstance(rule, TimeCut) and rule.is_backtest and data.times is not None):
        yield splitter.split(data)
        return
    end = rule.latest_end(data)
    wanted = rule.folds or USUAL_FOLDS
    found = 0
    for split in islice(_going_back(splitter, data, end), wanted):
        found += 1
        yield split
    if found < wanted:
        first, last = (moment_name(int(time)) for time in (data.times.min(), data.times.max()))
        needs = "a user with rows both before and in it"
        if splitter.placement.has_context:
            needs = "rows before it, and a session with two items that starts in it"
        raise InputError(
            f"only {found} of {wanted} folds of {rule.horizon} up to {moment_name(end)} have a "
            f"user to judge, in a log that runs from {first} to {last}. A fold needs {needs}. "
            "Change --horizon, --folds or --until."
        )


def earliest_train(splitter: Splitter, data: Interactions) -> Mask:
    """About the rows that every fold may train on."""
    rule = splitter.rule
    if isinstance(rule, TimeCut) and rule.is_backtest:
        rules = rule.going_back(rule.latest_end(data))
        *_, rule = islice(rules, rule.folds or USUAL_FOLDS)
    return replace(splitter, rule=rule).divide(data)[0]


def validation(splitter: Splitter, outer: Split) -> Split:
    """Split the train rows of `outer` by the same rule. Its held-out rows play no part."""
    if splitter.rule.period:
        for split in earlier(splitter, outer):
            return split
        raise InputError(
            f"the rows before {moment_name(outer.train.now or 0)} are too few to tune on: the "
            "horizon before that cut has no user to judge. Use fewer --folds."
        )
    rule = _validation_rule(splitter, outer)
    try:
        return replace(_sampled(splitter), rule=rule).split(outer.divisible)
    except InputError as error:
        raise InputError(f"the train rows are too few to tune on: {error}") from None


def _validation_rule(splitter: Splitter, outer: Split) -> SplitRule:
    later = outer.counts.held_out_rows + outer.counts.repeat_rows
    if outer.contexts:
        later = len(outer.contexts.sessions)
    share = later / (later + len(outer.train))
    rule = splitter.rule
    if outer.contexts and splitter.is_given and isinstance(rule, TimeCut):
        # What goes together in a session changes fast, so it looks about as far ahead as the file.
        return TimeCut(share=min(max(share, _LEAST_SHARE), rule.share), seed=rule.seed)
    return rule.for_validation(share)


def earlier(splitter: Splitter, outer: Split) -> Iterator[Split]:
    """The horizons before the cut of `outer`, the latest first. Other rules have none."""
    if splitter.rule.period and outer.train.now is not None:
        with suppress(InputError):  # at the log's start, the minimums may leave no train row
            yield from _going_back(_sampled(splitter), outer.divisible, outer.train.now)


def _sampled(splitter: Splitter) -> Splitter:
    return replace(splitter, sample_requests=VALIDATION_REQUESTS)


def _going_back(splitter: Splitter, data: Interactions, end: int) -> Iterator[Split]:
    assert isinstance(splitter.rule, TimeCut)
    rules = splitter.rule.going_back(end)
    while True:
        splits = (replace(splitter, rule=r).try_split(data) for r in islice(rules, _MOST_EMPTY + 1))
        if not (split := next(filter(None, splits), None)):
            return
        yield split
