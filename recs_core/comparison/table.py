"""The table of comparisons. Every verdict anywhere is one of its rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recs_core.comparison.fold_effect import FoldDifferences, FoldEffect
from recs_core.comparison.paired import Differences, Sample
from recs_core.comparison.statistics import ALPHA, t_quantile
from recs_core.comparison.verdicts import with_verdicts
from recs_core.data.segment_names import EVERYONE, JUDGED
from recs_core.numerics.arrays import Float64Array, Mask

_COLLAPSE_P = 0.001


class Question(NamedTuple):
    """What a sample holds."""

    variant: str
    metric: str
    budget: int
    segment: str
    of_users: bool
    """Whether the segment is a group of users, and not of items."""
    retrievers: tuple[str, ...]


@dataclass(frozen=True)
class Rivals:
    """Who is set against whom. Overall, that is every pair."""

    baseline: str
    generators: Sequence[str]
    members: Mapping[tuple[str, int], Collection[str]]
    """Of each merge at each budget."""
    served_budget: int | None = None
    """There any retriever may be the incumbent, so each group of users has every pair."""

    def wanted(self, question: Question) -> Mask:
        names = np.array(question.retrievers)
        is_served = question.of_users and question.budget == self.served_budget
        all_pairs = is_served or question.segment in (EVERYONE, JUDGED)
        return np.broadcast_to(all_pairs | (names == self.baseline), (len(names), len(names)))


class Comparisons(NamedTuple):
    rows: pl.DataFrame
    fold_effect: float | None
    """In a backtest, the factor of the first variant and metric."""


def compare(samples: Iterable[tuple[Question, Sample]], rivals: Rivals) -> Comparisons:
    """Each variant and metric needs a sample of the judged requests, to measure the folds' luck."""
    tested = {question: FoldDifferences.of(sample) for question, sample in samples}
    judged: dict[tuple[str, str], list[FoldDifferences]] = {}
    for question, differences in tested.items():
        if question.segment == JUDGED:
            judged.setdefault((question.variant, question.metric), []).append(differences)
    effects = {key: FoldEffect.of(each, len(rivals.generators)) for key, each in judged.items()}

    parts = []
    for question, differences in tested.items():
        effect = effects.get((question.variant, question.metric), FoldEffect())
        parts.append(_rows(question, differences, effect, rivals))
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    rows = with_verdicts(pl.DataFrame(columns, nan_to_null=True), rivals.baseline)
    first = next(iter(effects.values()))
    return Comparisons(rows, first.factor if first.freedom else None)


def _rows(
    question: Question, differences: FoldDifferences, effect: FoldEffect, rivals: Rivals
) -> dict[str, np.ndarray]:
    pooled, folds = differences
    names = np.array(question.retrievers)
    # However alike a few users' differences are, they are no surer than that many coin tosses.
    sign_test = 0.5 ** np.maximum(0, pooled.differing - 1)
    columns: dict[str, Any] = {
        **question._asdict(),
        "retriever": names[:, None],
        "other": names,
        "value": pooled.means[:, None],
        "other_value": pooled.means,
        "delta": pooled.delta,
        "ci_low": np.maximum(pooled.delta - pooled.half_width, -1),
        "ci_high": np.minimum(pooled.delta + pooled.half_width, 1),
        "lower_bound": lower_bound(pooled, np.fmax(pooled.error, effect.widened(pooled))),
        "std_error": pooled.error,
        "p_value": pooled.p_value,
        "p_strict": np.max([pooled.p_value, sign_test, effect.p_value(differences)], axis=0),
        "users": pooled.users,
        "folds": len(folds),
        "folds_won": differences.folds_won,
        "collapsed": question.segment == JUDGED and len(folds) > 1 and _collapsed(folds[0]),
        **_best_rivals(question, pooled.means, rivals),
    }
    del columns["retrievers"]
    wanted = rivals.wanted(question)
    return {name: np.broadcast_to(cells, wanted.shape)[wanted] for name, cells in columns.items()}


def lower_bound(differences: Differences, error: Float64Array) -> Float64Array:
    """The one-sided 95% bound of each difference.

    When few users differ, the spread seen says little: any share up to 3/n of all requests might
    have differed unseen (the rule of three). So the bound is never tighter than that.
    """
    doubt = error * t_quantile(1 - ALPHA, max(differences.users, 2))
    return np.asarray(differences.delta - np.fmax(doubt, 3 / differences.requests))


def _collapsed(latest: Differences) -> Mask:
    """Whether the latest fold alone shows a break, which the pool would take for luck."""
    return (latest.p_value < _COLLAPSE_P) & (latest.delta < -latest.means / 2)


def _best_rivals(question: Question, means: Float64Array, rivals: Rivals) -> dict[str, np.ndarray]:
    """Where a merge meets its best member or the best generator, how many that was the best of."""
    names = question.retrievers
    best_of = {
        key: np.zeros((len(names),) * 2, np.int64) for key in ("best_of_members", "best_of_singles")
    }
    for row, name in enumerate(names if question.segment == JUDGED else ()):
        if members := rivals.members.get((name, question.budget)):
            for key, field in zip(best_of, (members, rivals.generators), strict=True):
                if columns := [at for at, other in enumerate(names) if other in field]:
                    best_of[key][row, max(columns, key=means.__getitem__)] = len(columns)
    return best_of
