"""Dividing rows into train and held-out, and the train rows once more for validation."""

from recs_core.data.interactions import Interactions
from recs_core.evaluation.integrity import leaking_rows, overlapping_rows
from recs_core.experiment.stages.checked import Checked
from recs_core.splits import SplitRule
from recs_core.splits.splitter import Split, Splitter

CHECKS = {
    "no_overlap": "No held-out pair is in train, unless repeats count.",
    "no_time_leak": "No train row is later than the split promises.",
}


def split(
    splitter: Splitter, rows: Interactions, test: Interactions | None = None
) -> Checked[Split]:
    """With `test`, those are the held-out rows and `rows` are all train."""
    if test is None:
        return _checked(splitter.split(rows), splitter.rule)
    return _checked(splitter.given(rows, test), None)


def validation_split(splitter: Splitter, outer: Split) -> Checked[Split]:
    return _checked(splitter.validation(outer), splitter.rule)


def _checked(split: Split, rule: SplitRule | None) -> Checked[Split]:
    offenders = {"no_overlap": overlapping_rows(split), "no_time_leak": leaking_rows(split, rule)}
    return Checked(split, offenders)
