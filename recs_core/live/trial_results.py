"""Each trial's estimate and verdict, from what its users did."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from recs_core.comparison.sequential import Estimate
from recs_core.comparison.verdicts import LOSES, PAYS, UNCLEAR
from recs_core.data.details import WEIGHT
from recs_core.data.durations import nanoseconds
from recs_core.live.crediting import LaterRows
from recs_core.live.trials import Arm, Trial, TrialMethod

_LEAST_USERS_WITH_HITS = 30
_MISFIT_P = 0.001
_BEFORE = nanoseconds("8w")
_LONGEST_WAIT_DAYS = 365
_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(["trial", "method", "incumbent", "challenger"], str),
    "share": float,
    "since": pl.Datetime("us"),
    "until": pl.Datetime("us"),
    **dict.fromkeys(["users", "treated_users"], int),
    "arms_fit": bool,
    **dict.fromkeys(["incumbent_hits", "estimate", "ci_low", "ci_high"], float),
    "verdict": str,
    "days_needed": int,
    **{f"{of}_{part}": float for of in ("rows", WEIGHT) for part in ("delta", "ci_low", "ci_high")},
}


def live_trials(
    lists: pl.DataFrame, later: LaterRows, begun: Mapping[str, datetime] | None = None
) -> pl.DataFrame:
    """A request sets its own time with `now`, so it may lie before its trial has `begun`."""
    for trial, moment in (begun or {}).items():
        is_early = pl.col("time") < moment.replace(tzinfo=None)
        lists = lists.filter(~(pl.col("trial").eq_missing(trial) & is_early))
    trials = lists.drop_nulls("trial").partition_by("trial")
    return pl.DataFrame([_result(own, later) for own in trials], _COLUMNS)


def _result(lists: pl.DataFrame, later: LaterRows) -> dict[str, Any]:
    trial = Trial(**lists.row(0, named=True))
    users = lists.group_by("user", maintain_order=True).agg(
        pl.sum("hits", "challenger_hits", "incumbent_hits"),
        pl.first("served"),
        is_treated=pl.first("arm") != Arm.INCUMBENT,
    )
    users = _with_activity(users, lists, later)
    days = max(1, lists["day"].n_unique())
    about = {"since": lists["time"][0], "until": lists["time"][-1]}
    return trial.model_dump() | about | judge_trial(trial, users, days)


def _with_activity(users: pl.DataFrame, lists: pl.DataFrame, later: LaterRows) -> pl.DataFrame:
    """All of each user's rows and their weight: before the trial, and from their first list on."""
    time = pl.col("time")
    start = lists["served"][0] - later.grain
    periods = {
        "_before": (start - _BEFORE <= time) & (time < start),
        "": (pl.col("served") < time) & (time <= lists["served"][-1] + later.window),
    }
    rows = later.rows.join(users["user", "served"], "user", maintain_order="left")
    amounts = {"rows": pl.lit(1.0)} | ({WEIGHT: pl.col(WEIGHT)} if WEIGHT in rows else {})
    sums = rows.group_by("user").agg(
        (is_in * amount).sum().alias(name + suffix)
        for name, amount in amounts.items()
        for suffix, is_in in periods.items()
    )
    return users.join(sums, "user", "left", maintain_order="left").fill_null(0)


def judge_trial(trial: Trial, users: pl.DataFrame, days: int) -> dict[str, Any]:
    """`users` has a row for each, with their hits and activity over so many `days`."""
    from scipy.stats import binomtest  # slow to import, and most runs have no trial

    is_treated = users["is_treated"].to_numpy()
    treated = int(is_treated.sum())
    arms_fit = bool(binomtest(treated, len(users), trial.share).pvalue >= _MISFIT_P)
    found: dict[str, Any] = {"treated_users": treated, "arms_fit": arms_fit}

    def between(outcome: str, before: str) -> Estimate:
        return Estimate.between(users[outcome].to_numpy(), users[before].to_numpy(), is_treated)

    if trial.method == TrialMethod.SPLIT:
        estimate = between("hits", "rows_before")
        reference = users.filter(~is_treated)["hits"]
        with_hits = np.count_nonzero(users["hits"])
        for of in (of for of in ("rows", WEIGHT) if of in users):
            total = between(of, f"{of}_before")
            names = (f"{of}_delta", f"{of}_ci_low", f"{of}_ci_high")
            found |= zip(names, (total.delta, *total.interval()), strict=True)
    else:
        own, reference = users.filter(is_treated)["challenger_hits", "incumbent_hits"]
        estimate = Estimate.paired(own.to_numpy(), reference.to_numpy())
        with_hits = np.count_nonzero(own + reference)

    low, high = estimate.interval()
    is_clear = arms_fit and with_hits >= _LEAST_USERS_WITH_HITS and (low > 0 or high < 0)
    found |= {
        "users": estimate.users,
        "incumbent_hits": reference.mean(),
        "estimate": estimate.delta,
        "ci_low": low,
        "ci_high": high,
        "verdict": (PAYS if low > 0 else LOSES) if is_clear else UNCLEAR,
        "days_needed": None if is_clear else _days_needed(estimate, int(with_hits), days),
    }
    return {name: None if value != value else value for name, value in found.items()}


def _days_needed(estimate: Estimate, with_hits: int, days: int) -> int | None:
    """If the estimate stays as it is, and each further day tells as much as those so far."""
    for more in range(1, _LONGEST_WAIT_DAYS):
        growth = 1 + more / days
        is_clear = estimate.grown(growth).half_width() < abs(estimate.delta)
        if is_clear and growth * with_hits >= _LEAST_USERS_WITH_HITS:
            return more
    return None
