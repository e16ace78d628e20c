"""The whole benchmark in one call, for a notebook. The assets take the same steps and keep each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Self

import polars as pl

from recs_core.errors import unknown
from recs_core.evaluation.deltas import deltas
from recs_core.evaluation.measures import measure
from recs_core.evaluation.segments import Segments
from recs_core.evaluation.tally import Judge, Tally
from recs_core.generators import Model
from recs_core.interactions import Interactions
from recs_core.learning import learn
from recs_core.logs import LogSettings, clean
from recs_core.merges import Plan
from recs_core.pool import Pool
from recs_core.retriever import Retriever
from recs_core.split import Split, Splitter
from recs_core.splits import SPLITS, default_kind
from recs_core.suite import Suite, SuiteSettings
from recs_core.tuning import tune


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

    @classmethod
    def _of(cls, suite: Suite, splitter: Splitter, split: Split, notes: tuple[str, ...]) -> Self:
        generators, learned = dict(suite.generators), {}
        if suite.needs_validation:
            validation, rankings = splitter.validation(split), {}
            for name in suite.validated:
                tuned = tune(generators[name], validation, suite.budgets[-1], suite.depth(name))
                generators[name], rankings[name] = tuned.generator, tuned.lists
            learned = learn(suite, validation, rankings).plans
        models = {name: Model.fit(generator, split.train) for name, generator in generators.items()}
        plans, segments = suite.plans(learned), Segments.of(split)

        def tally(users: slice) -> Tally:
            histories, held_out = split.block(users)
            lists = {
                name: model.rank(split.train, histories, split.rules, suite.depth(name))
                for name, model in models.items()
            }
            pool = Pool.of(lists, split.train, histories)
            return Judge(pool, held_out, split.rules, segments).tally(plans)[0]

        names = list(models)
        measures = measure(reduce(Tally.plus, map(tally, split.blocks)), plans, names, segments)
        tables = (measures.recall, deltas(measures, names), measures.metrics)
        return cls(*tables, notes, split, models, plans)

    def retriever(self, name: str) -> Retriever:
        """One of the benchmarked retrievers, as it was fitted on the train rows."""
        if name not in self._plans:
            raise unknown("retriever", name, self._plans)
        return Retriever(
            name, self._plans[name], self._models, self._split.train, self._split.rules
        )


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
    data = Interactions.from_rows(log.rows, log_settings.binarize)
    has_time = data.times is not None
    suite = suite.for_data(has_time, allow_repeats)
    splitter = Splitter(SPLITS.parse(split or {}, default_kind(has_time), "split"), allow_repeats)
    made = splitter.split(data)
    roles = ", ".join(f"{role} = {column}" for role, column in log.roles.items())
    dropped = (f"Dropped {count:,} rows: {reason}." for reason, count in log.dropped.items())
    notes = (f"Columns: {roles}.", *dropped, *log.notes, *made.notes(), *suite.notes)
    return Results._of(suite, splitter, made, notes)


def resplit_recall(
    suite: Suite, splitter: Splitter, data: Interactions, repeat: int
) -> pl.DataFrame:
    """The recall table under another seed and tie order. Tuning starts afresh, as it must."""
    splitter = splitter.reseeded(repeat)
    split = splitter.split(data.shuffle_ties(splitter.rule.seed))
    return Results._of(suite, splitter, split, ()).recall
