"""Dividing rows into train and held-out, and the train rows once more for validation."""

from recs_core.data.interactions import Interactions
from recs_core.evaluation.integrity import leaking_rows, overlapping_rows
from recs_core.experiment.stages.checked import Checked
from recs_core.splits import SplitRule
from recs_core.splits.account import describe_split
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
) -> Checked[Split]:
    """With `test`, those are the held-out rows and `rows` are all train."""
    if test is None:
        return _checked(splitter.split(rows), splitter.rule)
    return _checked(splitter.given(rows, test), None)


def validation_split(splitter: Splitter, outer: Split) -> Checked[Split]:
    return _checked(splitter.validation(outer), splitter.rule)


def notes(splitter: Splitter, made: Checked[Split], has_time_column: bool) -> list[str]:
    early = len(made.offenders.get("no_time_leak", ()))
    leak = f"Warning: {early:,} held-out rows are earlier than a train row of the same user."
    return [*describe_split(made.value, splitter.ties, has_time_column), *([leak] if early else [])]


def _checked(split: Split, rule: SplitRule | None) -> Checked[Split]:
    offenders = {"no_overlap": overlapping_rows(split)}
    has_time = split.train.times is not None and split.held_out.times is not None
    if "no_time_leak" in checks(rule, has_time):
        offenders["no_time_leak"] = leaking_rows(split, rule)
    # The user's own held-out file may be a random sample by design.
    return Checked(split, offenders, only_warn=() if rule else ("no_time_leak",))
