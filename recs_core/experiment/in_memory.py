"""The stages one after another, with nothing stored: for a notebook, repeats and exports."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any, NamedTuple

import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.data.settings import LogSettings
from recs_core.errors import unknown
from recs_core.evaluation.decision import Decision
from recs_core.evaluation.evaluator import EvaluationSums
from recs_core.evaluation.folds import fold_tables
from recs_core.evaluation.pooling import pool
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.shipping import Shipping, best_for_cold_users
from recs_core.evaluation.tables import MetricTables
from recs_core.evaluation.top_lists import top_list_rows
from recs_core.experiment.stages import (
    advising,
    evaluating,
    fitting,
    judging_top,
    learning,
    reranking,
    splitting,
    tuning,
)
from recs_core.experiment.suite import Suite, SuiteSettings
from recs_core.rankers.ranker import Ranker
from recs_core.reading.cleaning.account import describe_rows
from recs_core.reading.cleaning.attribute_tables import AttributeTables
from recs_core.reading.cleaning.cleaner import clean, dropped_notes
from recs_core.reading.cleaning.frames import as_frame
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import Generator, Model
from recs_core.retrieval.merges import Plan
from recs_core.retrieval.rankings import Rankings
from recs_core.retriever.fitted import Retriever
from recs_core.splits import (
    BACKTEST_KEYS,
    SPLITS,
    SplitRule,
    check_times,
    default_kind,
    with_backtest,
)
from recs_core.splits.account import Span, describe_folds
from recs_core.splits.splitter import Split, Splitter

_DECISION_KEYS = ("baseline", "margin")


@dataclass(frozen=True, eq=False)
class Results:
    """Polars frames, like the warehouse's tables of the same names but without `dataset`."""

    recall: pl.DataFrame
    deltas: pl.DataFrame
    metrics: pl.DataFrame
    notes: tuple[str, ...]
    versus_baseline: pl.DataFrame
    folds: pl.DataFrame
    fold_recall: pl.DataFrame
    _split: Split = field(repr=False)
    _models: Mapping[str, Model] = field(repr=False)
    _plans: Mapping[str, Plan] = field(repr=False)
    ranked: pl.DataFrame | None = None
    ranked_deltas: pl.DataFrame | None = None
    ranked_budgets: pl.DataFrame | None = None
    ranker_features: pl.DataFrame | None = None
    _second: reranking.SecondStage = field(default=reranking.SecondStage({}, {}), repr=False)

    def retriever(self, name: str, with_ranker: bool = False) -> Retriever:
        """One of the benchmarked retrievers, as it was fitted on the latest fold's train rows."""
        if name not in self._plans:
            raise unknown("retriever", name, self._plans)
        plan, rankers = self._second.of(name) if with_ranker else (self._plans[name], {})
        return Retriever(
            name, plan, self._models, self._split.train, self._split.item_filter, rankers
        )


class Fold(NamedTuple):
    """What the stages make of one split."""

    split: Split
    fits: dict[str, fitting.Fitted]
    plans: dict[str, Plan]
    tables: MetricTables
    validation: advising.Evaluated | None
    fallback: str | None
    horizons: list[learning.Horizon]
    crossed: list[dict[str, Plan]]
    """These two are what a ranker learns from, if there is one."""

    def generators(self) -> dict[str, Generator]:
        return {name: fit.model.generator for name, fit in self.fits.items()}

    def models(self) -> dict[str, Model]:
        return {name: fit.model for name, fit in self.fits.items()}


def benchmark(
    frame: Any,
    *,
    split: str | Mapping[str, Any] | None = None,
    allow_repeats: bool = False,
    items: Any = None,
    users: Any = None,
    **settings: Any,
) -> Results:
    """Benchmark a Polars or pandas frame of interactions, and perhaps of `items` and `users`.

    `settings` are keys of benchmark.toml: `suite`, `budgets`, `generators`, `merges` and `ranker`;
    a backtest's `horizon`, `folds` and `until`; `baseline` and `margin`; and a dataset's column and
    cleaning keys, such as `user`, `item`, `value` and `time`.
    """
    groups = [SuiteSettings.model_fields, LogSettings.model_fields, BACKTEST_KEYS, _DECISION_KEYS]
    for key in settings.keys() - (known := [key for keys in groups for key in keys]):
        raise unknown("key", key, known)
    of_suite, of_log, backtest, of_decision = (
        {key: settings[key] for key in keys if key in settings} for keys in groups
    )
    suite, log_settings = Suite.of(SuiteSettings.parse(of_suite)), LogSettings.parse(of_log)
    tables = AttributeTables(*(None if each is None else as_frame(each) for each in (items, users)))
    log = clean(frame, tables.for_log(log_settings))
    ties, has_column = log_settings.ties or "shuffle", "time" in log.roles
    rows = Interactions.from_rows(log.rows, log_settings.binarize, ties)
    rows, matched = tables.describe(rows, log, log_settings)
    split = with_backtest(split, **backtest) if backtest else split
    rule = SPLITS.parse(split or {}, default_kind(has_column, ties), "split")
    check_times(rule, has_column)
    minimums = log_settings.model_dump(include={"min_user_rows", "min_item_rows"})
    splitter = Splitter(rule, allow_repeats, ties=ties, **minimums)
    suite = suite.for_data(rows.times is not None, allow_repeats, tables.describes(log_settings))
    suite = suite.against((decision := Decision.parse(of_decision)).baseline)
    for generator in suite.generators.values():  # a missing extra is named before any long fit
        generator.libraries()
    splits = list(splitting.split(splitter, rows))
    notes = (f"Columns: {log.describe_roles()}.", *dropped_notes(log.dropped), *log.notes)
    notes += (
        *describe_rows(log, rows),
        *matched,
        *splitting.notes(splitter, splits[0], has_column),
    )
    if rule.is_backtest:
        notes += (*describe_folds(rule, [Span.of(each.value) for each in splits]),)
    folds = [run(suite, splitter, each.require()) for each in splits]
    return _results(suite, rule, folds, decision, notes)


def run(suite: Suite, splitter: Splitter, split: Split) -> Fold:
    """Every stage from a split to its metrics."""
    generators, learned, validated, fallback = dict(suite.generators), {}, None, None
    past, crossed = list[learning.Horizon](), []
    if suite.needs_validation:
        validation = splitting.validation_split(splitter, split).require()
        earlier = splitting.earlier_splits(splitter, validation, suite.horizons)
        horizons = {each: dict[str, CandidateLists]() for each in [validation, *earlier]}
        for name in suite.validated:
            largest, depth = suite.budgets[-1], suite.depth(name)
            tuned = tuning.tune(generators[name], lambda: validation, largest, depth)
            generators[name], horizons[validation][name] = tuned.generator, tuned.lists
            for each in list(horizons)[1:]:
                horizons[each][name] = tuning.earlier_lists(tuned.generator, each, depth)
        merges = learning.learn_merges(
            suite, past := [*starmap(learning.Horizon, horizons.items())]
        )
        learned, fallback, crossed = merges.plans, merges.fallback, merges.crossed
        validated = advising.Evaluated(validation, merges.tables)
    fits = {name: fitting.fit(name, each, split.train) for name, each in generators.items()}
    plans, segments = suite.plans(learned), Segments.of(split)

    def evaluate(users: slice) -> EvaluationSums:
        histories, held_out = split.block(users)
        rankings = _rankings(suite, fits, split, histories)
        return evaluating.evaluate(plans, rankings, held_out, split.item_filter, segments)[0]

    tables = evaluating.summarize(map(evaluate, split.blocks), plans, list(fits), segments)
    return Fold(
        split, fits, plans, tables, validated, fallback, past if suite.ranker else [], crossed
    )


def _rankings(
    suite: Suite, fits: Mapping[str, fitting.Fitted], split: Split, histories: Interactions
) -> Rankings:
    lists = {g: fitting.rank(fits[g].model, split, histories, suite.depth(g)) for g in fits}
    return Rankings.of(lists, split.train, histories)


def _ranked(
    suite: Suite, fold: Fold, names: list[str], baseline: str
) -> tuple[reranking.SecondStage, judging_top.RankedFold]:
    assert suite.ranker
    split, generators, segments = fold.split, fold.generators(), Segments.of(fold.split)
    plans = reranking.as_shipped(Shipping(fold.plans, generators, [fold.fallback]), names, baseline)
    stage, validation = reranking.fit_rankers(
        suite.ranker, plans, generators, fold.horizons, fold.crossed
    )
    ready, rows = reranking.rerankers(stage, fold.models(), split), []
    for histories, held_out in map(split.block, split.blocks):
        rankings = _rankings(suite, fold.fits, split, histories)
        lists = reranking.rerank(plans, ready, rankings, suite.ranker.top)
        rows.append(top_list_rows(histories, held_out, segments, lists))
    return stage, judging_top.RankedFold(stage.rankers, validation, pl.concat(rows))


def _results(
    suite: Suite, rule: SplitRule, folds: list[Fold], decision: Decision, notes: tuple[str, ...]
) -> Results:
    (split, fits, plans, _, validation, *_), tables = folds[0], pool([f.tables for f in folds])
    generators = folds[0].generators()
    comparison = evaluating.compare(suite, generators, plans, tables)
    if validation:
        validation = validation._replace(
            tables=pool([f.validation.tables for f in folds if f.validation])
        )
    fallbacks = [fold.fallback or best_for_cold_users(tables, suite.fallbacks) for fold in folds]
    shipping = Shipping(plans, generators, fallbacks)
    held_out = advising.Evaluated(split, tables)
    advice = advising.advise(held_out, validation, shipping, comparison, decision)
    by_fold = ((f.split.train.now, f.split.counts, f.tables.recall) for f in folds)
    of_folds = fold_tables(rule, *zip(*by_fold, strict=True))
    results = Results(
        tables.recall,
        comparison.deltas,
        tables.metrics,
        (*notes, *(n for fit in fits.values() for n in fit.notes), *suite.notes, *advice.warnings),
        advice.versus_baseline,
        of_folds["folds"],
        of_folds["fold_recall"],
        _split=split,
        _models=folds[0].models(),
        _plans=plans,
    )
    if not (suite.ranker and validation):
        return results
    names = reranking.contenders(suite, validation.tables, shipping, decision)
    stages, ranked = zip(*(_ranked(suite, f, names, decision.baseline) for f in folds), strict=True)
    top = judging_top.judge(suite, ranked, shipping, advice.shortlist, decision)._asdict()
    shown = {name: table for name, table in top.items() if name.startswith("rank")}
    notes = (*results.notes, *judging_top.notes(ranked))
    return replace(results, **shown, notes=notes, _second=stages[0])


def repeat(suite: Suite, splitter: Splitter, rows: Interactions, number: int) -> pl.DataFrame:
    """Recall under another seed and order of equal times, with its own tuning."""
    splitter = splitter.reseeded(number)
    rows = rows if splitter.ties == "row" else rows.shuffle_ties(splitter.rule.seed)
    splits = splitting.split(splitter, rows)
    return pool([run(suite, splitter, each.require()).tables for each in splits]).recall


def refit(
    name: str,
    plan: Plan,
    generators: Mapping[str, Generator],
    splitter: Splitter,
    rows: Interactions,
    rankers: Mapping[int, Ranker] | None = None,
) -> Retriever:
    """A benchmarked retriever with its tuned settings, fitted again on `rows`."""
    rows = splitter.for_serving(rows)
    item_filter = ItemFilter.of(rows, splitter.eligible, splitter.allow_repeats)
    models = {member: fitting.fit(member, each, rows).model for member, each in generators.items()}
    return Retriever(name, plan, models, rows, item_filter, rankers)
