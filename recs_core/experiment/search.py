"""Choosing a generator's settings on the validation split."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.requests import Batch
from recs_core.numerics.arrays import Arrays, Float64Array
from recs_core.numerics.parallel import distribute
from recs_core.progress import with_progress
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.fit_cache import FitCache, reusing
from recs_core.retrieval.generators.base import Generator, Model
from recs_core.retrieval.merges.validation import overall_recalls
from recs_core.retrieval.racing import is_clearly_behind, rounds
from recs_core.splits.splitter import Split

Params: TypeAlias = dict[str, Any]

_PASSES = 2
_PATIENCE, _LEAST_GAIN = 2, 0.005
"""Training stops when so many checkpoints in a row have together added less than this share."""
_TRIAL = {"params": pl.String, "validation_recall": pl.Float64, "users": pl.Int64}


class Winner(NamedTuple):
    generator: Generator
    trials: pl.DataFrame
    lists: CandidateLists
    """The winner's lists for the users of the validation split."""


def search(
    generator: Generator,
    load: Callable[[], Split],
    largest: int,
    depth: int,
    at_hand: Callable[[Generator], CandidateLists | None] = lambda _: None,
) -> Winner:
    """Coordinate search: try each setting's values, and keep a change that helps.

    `load` gives the validation split, here or on a worker. `at_hand` may spare the winner's fit.
    """
    validation = load()
    trials = _Trials(generator, load, largest)
    space = generator.search_space(validation.train.times is not None)
    users = validation.n_judged
    cheaper = generator.for_trials(generator.visible_rows(validation.train))
    cheaper = {key: value for key, value in cheaper.items() if key not in space}
    scores: dict[str, Float64Array] = {}

    def tried(options: list[Params], rival: Float64Array | None) -> list[Float64Array]:
        keys = [_key(params | cheaper) for params in options]
        new = {
            k: (p | cheaper, rival) for k, p in zip(keys, options, strict=True) if k not in scores
        }
        scores.update(
            zip(new, distribute(_Trials.run, lambda: trials, [*new.values()]), strict=True)
        )
        return [scores[key] for key in keys]

    # The search stays inside a space of the user's. A default space starts from the defaults.
    own = isinstance(generator.tune, dict)
    best = {key: values[0] if own else getattr(generator, key) for key, values in space.items()}
    space = {key: [best[key], *values] for key, values in space.items()}
    keys = list(space) * _PASSES
    for key in with_progress(f"tuning {generator.KIND}, settings", keys, len(keys)):
        options = [best, *(best | {key: value} for value in space[key])]
        results = tried(options, *tried([best], None))
        finished = [
            (each, r.mean()) for each, r in zip(options, results, strict=True) if len(r) == users
        ]
        best = max(finished, key=lambda option: option[1])[0]
        space[key] = [each[key] for each, _ in finished]

    may_stop = generator.tune and "epochs" not in space
    if may_stop and (stopped := trials.stop_early(best | cheaper)):
        scores |= {_key(best | cheaper | stop): recalls for stop, recalls in stopped}
        best |= max(stopped, key=lambda option: option[1].mean())[0]

    requests, held_out = validation.batch()
    winner = generator.with_params(**best)
    lists = at_hand(winner) or trials.model(best).rank(
        validation.train, requests, validation.item_filter, depth
    )
    scores.setdefault(_key(best), overall_recalls(lists, held_out, largest)[:users])
    rows = [(key, each.mean(), len(each)) for key, each in scores.items()]
    table = pl.DataFrame(rows, _TRIAL, orient="row").with_row_index("trial", 1)
    table = table.with_columns(chosen=pl.col("params") == _key(best))
    return Winner(winner, table, lists)


def _key(params: Params) -> str:
    return json.dumps(params, sort_keys=True)


def _fit_key(generator: Generator) -> str:
    return generator.model_dump_json(exclude=generator.SCORING_ONLY)


@dataclass(eq=False)
class _Trials:
    """One process's trials. It keeps the best fit so far and the latest, for others to reuse."""

    generator: Generator
    load: Callable[[], Split]
    largest: int
    latest: tuple[str, Arrays] | None = None
    best: tuple[str, Arrays] | None = None
    best_recall: float = -1
    cache: FitCache = field(default_factory=dict)

    @cached_property
    def validation(self) -> Split:
        return self.load()

    @cached_property
    def train(self) -> Interactions:
        return self.validation.train

    @cached_property
    def groups(self) -> list[Batch]:
        judged = self.validation.judged()
        return [judged.where(own) for own in rounds(judged.held_out.count)]

    def model(self, params: Params) -> Model:
        generator = self.generator.with_params(**params)
        key = _fit_key(generator)
        arrays = dict(filter(None, [self.latest, self.best])).get(key)
        self.latest = None  # its memory is free before the next fit
        if arrays is None:
            with reusing(self.cache):
                arrays = Model.fit(generator, self.train).arrays
        self.latest = key, arrays
        return Model(generator, arrays)

    def stop_early(self, params: Params) -> list[tuple[Params, Float64Array]]:
        """Each checkpoint of one fit while it improves, with each user's recall there."""
        generator = self.generator.with_params(**params)
        reached = []
        for stop, arrays in generator.checkpoints(generator.fitted_rows(self.train)):
            self.latest = _fit_key(generator.with_params(**stop)), arrays
            reached.append((stop, self.run((params | stop, None))))
            means = [recalls.mean() for _, recalls in reached]
            if max(means[-_PATIENCE:]) < (1 + _LEAST_GAIN) * max(means[:-_PATIENCE], default=0):
                break
        return reached

    def run(self, trial: tuple[Params, Float64Array | None]) -> Float64Array:
        """Each user's recall, as far as the first group after which it clearly trails the rival."""
        params, rival = trial
        scores = np.empty(0)
        model = self.model(params)
        item_filter = self.validation.item_filter
        for requests, held_out in self.groups:
            if rival is not None and len(scores) and is_clearly_behind(scores, rival):
                return scores
            lists = model.rank(self.train, requests, item_filter, self.largest)
            scores = np.append(scores, overall_recalls(lists, held_out, self.largest))
        if scores.mean() > self.best_recall:
            self.best = self.latest
            self.best_recall = float(scores.mean())
        return scores
