"""The stages one after another, with nothing stored: for a notebook, repeats and exports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from recs_core.data.account import describe_rows
from recs_core.data.cleaning import clean, dropped_notes
from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.data.settings import LogSettings
from recs_core.errors import unknown
from recs_core.evaluation.evaluator import EvaluationSums
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.shortlist import Decision
from recs_core.experiment.stages import advising, evaluating, fitting, learning, splitting, tuning
from recs_core.experiment.suite import Suite, SuiteSettings
from recs_core.retrieval.generators import Generator, Model
from recs_core.retrieval.merges import Plan
from recs_core.retrieval.rankings import Rankings
from recs_core.serving.retriever import Retriever
from recs_core.splits import SPLITS, default_kind
from recs_core.splits.splitter import Split, Splitter


@dataclass(frozen=True, eq=False)
class Results:
    """Polars frames, like the warehouse's tables of the same names but without `dataset`."""

    recall: pl.DataFrame
    deltas: pl.DataFrame
    metrics: pl.DataFrame
    notes: tuple[str, ...]
    _split: Split = field(repr=False)
    _models: Mapping[str, Model] = field(repr=False)
    _plans: Mapping[str, Plan] = field(repr=False)

    def retriever(self, name: str) -> Retriever:
        """One of the benchmarked retrievers, as it was fitted on the train rows."""
        if name not in self._plans:
            raise unknown("retriever", name, self._plans)
        split = self._split
        return Retriever(name, self._plans[name], self._models, split.train, split.item_filter)


def benchmark(
    frame: Any,
    *,
    split: str | Mapping[str, Any] | None = None,
    allow_repeats: bool = False,
    **settings: Any,
) -> Results:
    """Benchmark a Polars or pandas frame of interactions.

    `settings` are keys of benchmark.toml: `suite`, `budgets`, `generators` and `merges`, and a
    dataset's column and cleaning keys, such as `user`, `item`, `value` and `time`.
    """
    for key in settings.keys() - {*SuiteSettings.model_fields, *LogSettings.model_fields}:
        raise unknown("key", key, [*SuiteSettings.model_fields, *LogSettings.model_fields])
    of_suite = {key: settings.pop(key) for key in SuiteSettings.model_fields if key in settings}
    suite, log_settings = Suite.of(SuiteSettings.parse(of_suite)), LogSettings.parse(settings)
    log = clean(frame, log_settings)
    ties = log_settings.ties or "shuffle"
    rows = Interactions.from_rows(log.rows, log_settings.binarize, ties)
    rule = SPLITS.parse(split or {}, default_kind("time" in log.roles, ties), "split")
    minimums = log_settings.model_dump(include={"min_user_rows", "min_item_rows"})
    splitter = Splitter(rule, allow_repeats, ties=ties, **minimums)
    suite = suite.for_data(rows.times is not None, allow_repeats)
    made = splitting.split(splitter, rows)
    notes = (f"Columns: {log.describe_roles()}.", *dropped_notes(log.dropped), *log.notes)
    notes += (*describe_rows(log, rows), *splitting.notes(splitter, made, "time" in log.roles))
    return run(suite, splitter, made.require(), notes)


def run(suite: Suite, splitter: Splitter, split: Split, notes: tuple[str, ...] = ()) -> Results:
    """Every stage after the split."""
    generators, learned, validated = dict(suite.generators), {}, None
    if suite.needs_validation:
        validation, lists = splitting.validation_split(splitter, split).require(), {}
        for name in suite.validated:
            budgets = (suite.budgets[-1], suite.depth(name))
            tuned = tuning.tune(generators[name], lambda: validation, *budgets)
            generators[name], lists[name] = tuned.generator, tuned.lists
        merges = learning.learn_merges(suite, validation, lists)
        learned, validated = merges.plans, advising.Evaluated(validation, merges.tables)
    fits = {name: fitting.fit(name, each, split.train) for name, each in generators.items()}
    models = {name: fit.model for name, fit in fits.items()}
    plans, segments = suite.plans(learned), Segments.of(split)

    def evaluate(users: slice) -> EvaluationSums:
        histories, held_out = split.block(users)
        lists = {g: fitting.rank(models[g], split, histories, suite.depth(g)) for g in models}
        rankings = Rankings.of(lists, split.train, histories)
        return evaluating.evaluate(plans, rankings, held_out, split.item_filter, segments)[0]

    tables = evaluating.summarize(map(evaluate, split.blocks), plans, list(models), segments)
    deltas = evaluating.compare(suite, generators, plans, tables).deltas
    notes += (*(note for fit in fits.values() for note in fit.notes), *suite.notes)
    notes += (*advising.advise(advising.Evaluated(split, tables), validated, Decision()).warnings,)
    return Results(tables.recall, deltas, tables.metrics, notes, split, models, plans)


def repeat(suite: Suite, splitter: Splitter, rows: Interactions, number: int) -> Results:
    """The benchmark under another seed and order of equal times, with its own tuning."""
    splitter = splitter.reseeded(number)
    rows = rows if splitter.ties == "row" else rows.shuffle_ties(splitter.rule.seed)
    return run(suite, splitter, splitting.split(splitter, rows).require())


def refit(
    name: str,
    plan: Plan,
    generators: Mapping[str, Generator],
    splitter: Splitter,
    rows: Interactions,
) -> Retriever:
    """A benchmarked retriever with its tuned settings, fitted again on `rows`."""
    rows = splitter.for_serving(rows)
    item_filter = ItemFilter.of(rows, splitter.eligible, splitter.allow_repeats)
    models = {member: fitting.fit(member, each, rows).model for member, each in generators.items()}
    return Retriever(name, plan, models, rows, item_filter)
