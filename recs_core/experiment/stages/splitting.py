"""Dividing rows into train and held-out, and the train rows once more for validation."""

from collections.abc import Iterator
from itertools import islice

from recs_core.data.interactions import Interactions
from recs_core.evaluation.integrity import leaking_rows, overlapping_rows
from recs_core.experiment.stages.checked import Checked
from recs_core.splits import SplitRule, folds
from recs_core.splits.account import describe_split, suggest_backtest
from recs_core.splits.splitter import Split, Splitter

CHECKS = {
    "no_overlap": "No held-out pair is there twice, or is in train unless repeats count.",
    "no_time_leak": "No held-out row comes before the train rows that it should follow.",
}


def checks(rule: SplitRule | None, has_time: bool) -> dict[str, str]:
    """Those that apply. Without times, or under a random split, there is no order to check."""
    in_order = has_time and (rule is None or rule.BY_TIME)
    return {name: text for name, text in CHECKS.items() if in_order or name != "no_time_leak"}


def split(
    splitter: Splitter, rows: Interactions, test: Interactions | None = None
) -> Iterator[Checked[Split]]:
    """Each fold, the latest first. With `test`, those are the held-out rows of the only one."""
    if test is None:
        return (_checked(each, splitter.rule) for each in folds.folds(splitter, rows))
    return iter([_checked(splitter.given(rows, test), None)])


def validation_split(splitter: Splitter, outer: Split) -> Checked[Split]:
    return _checked(folds.validation(splitter, outer), splitter.rule)


def earlier_splits(splitter: Splitter, validation: Split, horizons: int) -> Iterator[Split]:
    """In a backtest, those that make up so many `horizons` with the validation split."""
    earlier = islice(folds.earlier(splitter, validation), horizons - 1)
    return (_checked(each, splitter.rule).require() for each in earlier)


def notes(splitter: Splitter, made: Checked[Split], has_time_column: bool) -> list[str]:
    found = describe_split(made.value, splitter.ties, has_time_column)
    if early := len(made.offenders.get("no_time_leak", ())):
        found.append(
            f"Warning: {early:,} held-out rows are earlier than a train row of the same user."
        )
    if has_time_column and not (made.only_warn or splitter.rule.period):
        found += suggest_backtest(made.value)
    return found


def _checked(split: Split, rule: SplitRule | None) -> Checked[Split]:
    offenders = {"no_overlap": overlapping_rows(split)}
    has_time = split.train.times is not None and split.held_out.times is not None
    if "no_time_leak" in checks(rule, has_time):
        offenders["no_time_leak"] = leaking_rows(split, rule)
    # The user's own held-out file may be a random sample by design.
    return Checked(split, offenders, only_warn=() if rule else ("no_time_leak",))
