"""Each version's live recall, beside what its backtest promised."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from recs_core.comparison.paired import Sample
from recs_core.comparison.statistics import half_width
from recs_core.live.trials import Arm

_KEY = ["day", "version", "retriever"]
_SERVED_AS = ["retriever", "with_ranker", "n"]
_PROMISED = ["backtest_recall", "backtest_error"]
_FIGURES: dict[str, Any] = {
    **dict.fromkeys(["lists", "requests", "users"], int),
    **dict.fromkeys(["recall", "ci_low", "ci_high", *_PROMISED], float),
    "dropped": bool,
}
_MOST_PROMISES = 20
_RECENT = timedelta(7)
_LEAST_USERS, _DROP, _ERRORS = 30, 0.2, 3
"""Live lists and backtests never meet quite the same visits, so a drop must also be large."""


class Promise(NamedTuple):
    recall: float
    error: float


Promiser: TypeAlias = Callable[[str, bool, int], Promise | None]
"""For a retriever, with or without its ranker, and a length of list."""


def live_recall(
    lists: pl.DataFrame, promised: Promiser, earlier: pl.DataFrame | None
) -> dict[str, pl.DataFrame]:
    """The tables `live_recall` and `live_week`. A day keeps the promise that it had `earlier`."""
    both = pl.format("{} interleaved with {}", "incumbent", "challenger")
    is_mixed = pl.col("arm") == Arm.INTERLEAVED
    lists = lists.with_columns(retriever=pl.when(is_mixed).then(both).otherwise("retriever"))
    schema = {"day": pl.Date, "version": str, "retriever": str} | _FIGURES
    earlier = pl.DataFrame(schema=schema) if earlier is None else earlier
    lists = _with_promises(lists, promised, earlier)
    days = pl.DataFrame(_grouped(lists, _KEY), schema)
    # Once a day's folder is deleted, only its last few lists may be left, in the next one.
    days = pl.concat([days, earlier]).sort("lists", descending=True, maintain_order=True)
    days = days.unique(_KEY, keep="first").sort(_KEY)

    recent = lists.filter(pl.col("day") > pl.col("day").max() - _RECENT)
    schema = {"retriever": str, "since": pl.Date, "until": pl.Date} | _FIGURES
    week = pl.DataFrame(_grouped(recent, ["retriever"]), schema)
    return {"live_recall": days, "live_week": week.sort("until", "lists", descending=True)}


def _with_promises(lists: pl.DataFrame, promised: Promiser, earlier: pl.DataFrame) -> pl.DataFrame:
    lists = lists.join(earlier.select(*_KEY, *_PROMISED), _KEY, "left", maintain_order="left")
    open_ = lists.filter(pl.col("backtest_recall").is_null(), pl.col("wanted") > 0)
    kinds = open_.group_by(_SERVED_AS).len().sort("len", *_SERVED_AS, descending=True)
    rows = [
        (*kind, *promise)
        for kind in kinds.head(_MOST_PROMISES).select(_SERVED_AS).rows()
        if (promise := promised(*kind))
    ]
    new = pl.DataFrame(rows, lists.select(*_SERVED_AS, *_PROMISED).schema, orient="row")
    both = lists.join(new, _SERVED_AS, "left", maintain_order="left")
    return both.with_columns(pl.coalesce(name, f"{name}_right") for name in _PROMISED)


def _grouped(lists: pl.DataFrame, keys: list[str]) -> list[dict[str, Any]]:
    return [
        dict(zip(keys, values, strict=True)) | _figures(own)
        for values, own in lists.group_by(keys, maintain_order=True)
    ]


def _figures(lists: pl.DataFrame) -> dict[str, Any]:
    """Over the lists that have a row in their window. The error is clustered by user."""
    judged = lists.filter(pl.col("wanted") > 0)
    sample = Sample.of((judged["hits"] / judged["wanted"]).to_numpy(), judged["user"])
    figures = {"lists": len(lists), "requests": len(judged), "users": sample.n_users}
    about = figures | {"since": lists["day"].min(), "until": lists["day"].max(), "dropped": False}
    if not len(judged):
        return about
    recall, error = float(sample.means()[0]), float(sample.errors()[0])
    reach = float(half_width(np.array(error), sample.n_users))
    promise, promise_error = judged.select(pl.mean(*_PROMISED)).row(0)
    is_clear = promise is not None and promise - recall > _ERRORS * np.hypot(error, promise_error)
    return about | {
        "recall": recall,
        "ci_low": None if np.isnan(reach) else max(0, recall - reach),
        "ci_high": None if np.isnan(reach) else min(1, recall + reach),
        "backtest_recall": promise,
        "backtest_error": promise_error,
        "dropped": bool(
            is_clear and sample.n_users >= _LEAST_USERS and recall < (1 - _DROP) * promise
        ),
    }


def drops(tables: dict[str, pl.DataFrame]) -> list[str]:
    """Those of the latest day, and those of the latest week that are still in service."""
    latest = tables["live_recall"].filter(pl.col("day") == pl.col("day").max())
    week = tables["live_week"].join(latest, "retriever", "semi").rename({"until": "day"})
    found = {
        row["retriever"]: f"the live recall of {row['retriever']} is {row['recall']:.3f} {when} "
        f"{row['day']}, where its backtest promised {row['backtest_recall']:.3f}"
        for when, table in (("on", latest), ("in the week until", week))
        for row in table.filter("dropped").to_dicts()
    }
    return list(found.values())
