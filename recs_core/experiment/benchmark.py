"""`benchmark()`: the experiment that the assets run, in memory and with nothing stored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import polars as pl

from recs_core.decision.evidence import Circumstances
from recs_core.decision.settings import DecisionSettings
from recs_core.errors import InputError, unknown
from recs_core.experiment.benchmarked import Benchmarked
from recs_core.experiment.dataset_settings import DatasetSettings
from recs_core.experiment.description import Experiment
from recs_core.experiment.in_memory import InMemory
from recs_core.experiment.live import measure_live
from recs_core.experiment.method import Method
from recs_core.experiment.suite import SuiteSettings
from recs_core.experiment.summary import Summary
from recs_core.progress import log
from recs_core.reading import movielens
from recs_core.reading.queries.snapshot import one_snapshot
from recs_core.reading.sources import MovieLens, Source, as_id_source, as_source
from recs_core.retriever.fitted import Retriever
from recs_core.splits import BACKTEST_KEYS, with_backtest

_NAME = "the log"


@dataclass(frozen=True, eq=False)
class Results:
    """Polars frames, like the warehouse's tables of the same names but without `dataset`."""

    advice: pl.DataFrame
    recall: pl.DataFrame
    deltas: pl.DataFrame
    metrics: pl.DataFrame
    versus_baseline: pl.DataFrame
    comparisons: pl.DataFrame
    folds: pl.DataFrame
    fold_recall: pl.DataFrame
    notes: tuple[str, ...]
    benchmarked: Benchmarked = field(repr=False)
    rule_costs: pl.DataFrame | None = None
    live_recall: pl.DataFrame | None = None
    live_trials: pl.DataFrame | None = None
    ranked: pl.DataFrame | None = None
    ranked_deltas: pl.DataFrame | None = None
    ranked_budgets: pl.DataFrame | None = None
    ranker_features: pl.DataFrame | None = None

    def retriever(self, name: str, with_ranker: bool = False) -> Retriever:
        """A benchmarked retriever, or `advice`, as fitted on the latest fold's train rows."""
        variant = self.benchmarked.variant_of(name, with_ranker)
        return self.benchmarked.as_judged(name, self.benchmarked.plan(name, variant))


@one_snapshot()
def benchmark(
    frame: Any = None,
    *,
    split: str | Mapping[str, Any] | None = None,
    allow_repeats: bool | None = None,
    items: Any = None,
    users: Any = None,
    **settings: Any,
) -> Results:
    """Benchmark a log: a Polars or pandas frame, or a path.

    `settings` are the keys of a dataset, of the suite and of the decision in benchmark.toml, and a
    backtest's `horizon`, `folds` and `until`. Wherever those name a file, a frame will do.
    """
    settings |= {"split": split, "allow_repeats": allow_repeats, "items": items, "users": users}
    method = Method(describe_experiment(frame, settings))
    experiment = method.experiment
    for generator in experiment.suite.generators.values():
        generator.libraries()  # a missing extra is named before any long fit
    if isinstance(source := experiment.sources.log, MovieLens):
        movielens.fetch(source.release, log.info)

    runner = InMemory(method.split)
    summary = Summary(method, runner)
    tables = summary.tables()
    latencies = {}
    if experiment.decision.max_latency_us:
        timed = method.latencies(runner, experiment.suite.advised_variant)
        latencies = {(name, n): latency.median_us for name, n, latency in timed}
    advised, notes = summary.advised(Circumstances(latencies_us=latencies))

    loaded = runner[method.rows]
    names = dict(advised["advice"]["budget", "retriever"].iter_rows())
    benchmarked = replace(
        Benchmarked.of(method, runner, names), unavailable=experiment.rules.unavailable
    )
    if experiment.served:
        tables |= measure_live(method, runner, names).tables
    shown = {each.name for each in fields(Results)}
    return Results(
        **{name: table for name, table in (tables | advised).items() if name in shown},
        notes=(loaded.columns, *loaded.layout, loaded.found, *map(str, notes)),
        benchmarked=benchmarked,
    )


def describe_experiment(frame: Any, settings: Mapping[str, Any]) -> Experiment:
    known = [*SuiteSettings.model_fields, *DecisionSettings.model_fields, *BACKTEST_KEYS]
    known += DatasetSettings.model_fields
    for key in settings.keys() - known:
        raise unknown("key", key, dict.fromkeys(known))
    rest = {key: value for key, value in settings.items() if value is not None}

    def take(keys: Iterable[str]) -> dict[str, Any]:
        return {key: rest.pop(key) for key in keys if key in rest}

    suite = SuiteSettings.parse(take(SuiteSettings.model_fields))
    decision = DecisionSettings.parse(take(DecisionSettings.model_fields))
    if backtest := take(BACKTEST_KEYS):
        rest["split"] = with_backtest(rest.get("split"), **backtest)
    elif isinstance(rest.get("split"), Mapping):
        rest["split"] = dict(rest["split"])

    given: dict[str, Source] = {}
    for key in ("test", "items", "users", "titles", "eligible"):
        if key in rest and not isinstance(rest[key], str | dict):
            table = rest.pop(key)
            given[key] = as_id_source(table) if key == "eligible" else as_source(table)
    names_a_log = rest.keys() & {"path", "source", "demo"}
    if (frame is None) != bool(names_a_log):
        raise InputError(
            "give the log once: as a frame or a path, or with `path`, `source` or `demo`."
        )
    if frame is not None:
        given["log"] = as_source(frame)
        rest["path"] = given["log"].address  # other tables may be in its database
    return Experiment.of(_NAME, DatasetSettings.parse(rest), suite, decision, given=given)
