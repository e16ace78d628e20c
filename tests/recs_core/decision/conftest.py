"""Simulated backtests, from the hits to the advice, with no log and no model."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
import pytest

from recs_core.decision.advice import decide
from recs_core.decision.evidence import Circumstances, Evidence
from recs_core.decision.record import Case
from recs_core.decision.settings import DecisionSettings
from tests.simulation import ITEMS, comparisons_of, history_of, outcomes_of, visits

N = 10
NAMES = ("Base", "A", "B", "C", "A+B")
WEIGHT = np.where(np.arange(ITEMS) % 2, 9.0, 1.0)
"""The items of the tail are the dear ones."""


@dataclass(frozen=True)
class Scenario:
    comparisons: pl.DataFrame
    options: pl.DataFrame
    settings: DecisionSettings
    in_service: str | None = None
    latencies: dict = field(default_factory=dict)

    def given(self, **changes):
        """Other settings, or another value of a column of the options for some retrievers."""
        options = self.options
        for column in [key for key in changes if key in options.columns]:
            by_name = changes.pop(column)
            changed = pl.col("retriever").replace_strict(by_name, default=pl.col(column))
            options = options.with_columns(changed.cast(options[column].dtype).alias(column))
        settings = {key: changes.pop(key) for key in dict(self.settings) if key in changes}
        settings = self.settings.model_copy(update=settings)
        return replace(self, options=options, settings=settings, **changes)

    @property
    def circumstances(self):
        incumbents = {N: self.in_service} if self.in_service else {}
        return Circumstances(incumbents, {(name, N): us for name, us in self.latencies.items()})

    @cached_property
    def evidence(self):
        rows = self.comparisons.filter(metric=self.settings.metric)
        return Evidence.at(N, rows, self.options, self.circumstances)

    @cached_property
    def advice(self):
        return decide(self.evidence, self.settings)

    @cached_property
    def decided(self):
        case = Case(self.settings, self.comparisons, self.options, [N], "held-out")
        return case.decided(self.circumstances)


def _simulate(random, chances, folds=1, users=1200, overlap=0.0):
    """By name, a retriever's chance of a hit: a number, or one for each fold × history × item.

    `overlap` is how often they all succeed or fail on the same draw, as similar models do.
    """
    names = list(chances)
    fold, user = visits(random, folds, users)
    table = np.stack([np.broadcast_to(each, (folds, 4, ITEMS)) for each in chances.values()], -1)
    chance = table[fold, history_of(user)]
    common = random.random((*chance.shape[:2], 1))
    draws = np.where(random.random(chance.shape) < overlap, common, random.random(chance.shape))
    found = draws < chance
    outcomes = outcomes_of(fold, user, {N: found}, names, WEIGHT)
    members = {name: name.split("+") for name in names if "+" in name}
    recall = found.mean(axis=(0, 1))
    options = pl.DataFrame({"retriever": names, "recall": recall, "basis": recall}).with_columns(
        budget=N,
        cost=10.0 + 10 * pl.col("retriever").is_in(list(members)),
        is_generator=~pl.col("retriever").is_in(list(members)),
        megabytes=1.0,
        coverage=0.5,
        filler_share=0.0,
        is_imported=False,
        choice=pl.lit(None, pl.String),
        fallback=pl.lit(None, pl.String),
    )
    comparisons = comparisons_of(outcomes, members, served_budget=N)
    return Scenario(comparisons, options, DecisionSettings(baseline=names[0]))


@pytest.fixture(scope="session")
def simulate():
    return _simulate


@pytest.fixture(scope="session")
def scenarios():
    """Ties, clear gaps, lucky folds and neglected groups, under many costs and incumbents."""
    random, made = np.random.default_rng(0), []
    for _ in range(30):
        folds, chances = random.choice([1, 4]), {}
        luck = random.choice([0, 0.03])
        for name in NAMES:
            level = random.choice([0.2, 0.3, 0.3, 0.3, 0.303, 0.32, 0.4])
            by_history = np.where(random.random((4, 1)) < 0.08, 0.6, 1)
            by_items = np.resize(np.array([1, -1]) * random.choice([0, 0.1, -0.1]), ITEMS)
            chances[name] = level * by_history + by_items + random.normal(0, luck, (folds, 1, 1))
        drawn = _simulate(random, chances, folds, 800, random.choice([0.5, 0.995]))
        for in_service in [None, *NAMES] * 2:
            costs, sizes = (
                dict(zip(NAMES, random.choice([1.0, 1.5, 4, 9], len(NAMES)), strict=True))
                for _ in range(2)
            )
            cap = random.choice([None, None, 5])
            made.append(
                drawn.given(cost=costs, megabytes=sizes, max_megabytes=cap, in_service=in_service)
            )
    return made
