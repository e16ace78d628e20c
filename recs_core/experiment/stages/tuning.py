"""Choosing a generator's settings on the validation split."""

import json
from typing import Any, NamedTuple

import polars as pl

from recs_core.numerics.arrays import Arrays
from recs_core.progress import with_progress
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators.base import Generator, Model
from recs_core.retrieval.merges.validation import overall_recall
from recs_core.splits.splitter import Split

_PASSES = 2


class Tuned(NamedTuple):
    generator: Generator
    trials: pl.DataFrame
    lists: CandidateLists
    """The winner's lists for the judged users of the validation split."""


def tune(generator: Generator, validation: Split, largest: int, depth: int) -> Tuned:
    """Coordinate search: try each setting's values in turn, and keep a change that helps."""
    train = validation.train.for_many_fits()
    histories, held_out = validation.judged()
    space = generator.search_space(train.times is not None)
    fits: dict[str, Arrays] = {}
    scores: dict[str, float] = {}

    def rank(settings: dict[str, Any], n: int) -> CandidateLists:
        candidate = generator.with_params(**settings)
        key = candidate.model_dump_json(exclude=candidate.SCORING_ONLY)
        arrays = fits.pop(key, None) or Model.fit(candidate, train).arrays
        fits[key] = arrays
        for unused in list(fits)[:-2]:
            del fits[unused]
        return Model(candidate, arrays).rank(train, histories, validation.item_filter, n)

    def score(settings: dict[str, Any]) -> float:
        key = json.dumps(settings, sort_keys=True)
        if key not in scores:
            scores[key] = overall_recall(rank(settings, largest), held_out, largest)
        return scores[key]

    # The search stays inside a space of the user's. A default space starts from the defaults.
    own = isinstance(generator.tune, dict)
    best = {key: values[0] if own else getattr(generator, key) for key, values in space.items()}
    start = dict(best)
    keys = list(space) * _PASSES
    for key in with_progress(f"tuning {generator.KIND}, settings", keys, len(keys)):
        best = max([best, *(best | {key: value} for value in [start[key], *space[key]])], key=score)

    trials = pl.DataFrame(
        {"params": list(scores), "validation_recall": list(scores.values())},
        {"params": pl.String, "validation_recall": pl.Float64},
    ).with_columns(chosen=pl.col("params") == json.dumps(best, sort_keys=True))
    return Tuned(
        generator.with_params(**best), trials.with_row_index("trial", 1), rank(best, depth)
    )
