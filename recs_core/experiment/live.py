"""The served lists of an experiment's dataset, judged by its log and set beside its backtest."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from recs_core.comparison.paired import Sample
from recs_core.data.durations import nanoseconds
from recs_core.errors import InputError
from recs_core.experiment.benchmarked import Benchmarked
from recs_core.experiment.method import Method
from recs_core.experiment.stage import Inputs
from recs_core.live.crediting import LaterRows
from recs_core.live.recall import Promise, drops, live_recall
from recs_core.live.record_files import RecordFiles
from recs_core.live.trial_results import live_trials
from recs_core.notes import listed
from recs_core.retrieval.hits import Hits
from recs_core.retriever.recipe import Variant

_PROMISE_REQUESTS = 2000
"""Of each fold."""
_MANY_USERS = 500


class Live(NamedTuple):
    tables: dict[str, pl.DataFrame]
    drops: list[str]
    doubts: list[str]
    """Why the figures may not be trusted."""


def measure_live(
    method: Method,
    inputs: Inputs,
    advised: Mapping[int, str],
    earlier: pl.DataFrame | None = None,
    begun: Mapping[str, datetime] | None = None,
) -> Live:
    """`earlier` is the last `live_recall`, whose days outlive their records. `begun` is when
    each trial of the release began."""
    experiment, fold = method.experiment, inputs[method.split]
    assert experiment.served
    window = nanoseconds(experiment.served_window)
    later = LaterRows(
        inputs[method.rows].all_rows(),
        window,
        experiment.reading.timezone,
        fold.load().item_filter,
        fold.splitter.blocked,
    )
    lists = later.credited(files := RecordFiles(experiment.served))
    lists = lists.filter(~experiment.erased.among(lists["user"]))
    folds = [Benchmarked.of(method, each, advised) for each in inputs.folds]
    tables = live_recall(lists, partial(_promise, folds, window), earlier)
    trials = live_trials(lists, later, begun)
    doubts = [
        f"in the trial of {row['challenger']}, the {row['treated_users']:,} users who met it do "
        f"not fit its share of {row['share']:.0%}, so it gets no verdict. Check that every host "
        "runs the trial, and that all their records arrive"
        for row in trials.filter(~pl.col("arms_fit"), pl.col("until") == pl.max("until")).to_dicts()
    ]
    if lists["user"].n_unique() >= _MANY_USERS and not lists["wanted"].sum():
        doubts.append("no served list meets a row. Check that requests have the log's user ids")
    if files.damaged:
        doubts.append(f"{listed(sorted(files.damaged)[:5])} cannot be read as records")
    return Live(tables | {"live_trials": trials}, drops(tables), doubts)


def _promise(
    folds: list[Benchmarked], window: int, name: str, with_ranker: bool, n: int
) -> Promise | None:
    """As if each held-out request were served just before its first row."""
    variant = Variant.RANKED if with_ranker else Variant.WITH_FALLBACK
    recalls, users = [], []
    for fold in folds:
        try:
            retriever = fold.as_judged(name, fold.plan(name, variant))
        except InputError:  # the suite does not have it
            return None
        split = fold.fold.load()
        every = split.held_out.count // _PROMISE_REQUESTS + 1
        for batch in map(split.batch, split.blocks):
            requests, held_out = batch.where(np.arange(batch.requests.count) % every == 0)
            times = held_out.times_or_empty
            first = np.minimum.reduceat(times, held_out.indptr[:-1])
            wanted = held_out.only(times <= np.repeat(first, held_out.lengths) + window - 1)
            found = Hits.find(retriever.lists(requests, n), wanted, n).found()
            recalls.append(wanted.count_by_group(found) / wanted.lengths)
            users.append(wanted.user_ids)
    sample = Sample.of(np.concatenate(recalls), pl.concat(users))
    return Promise(float(sample.means()[0]), float(sample.errors()[0]))
