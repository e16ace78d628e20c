"""Fitting a generator, and ranking a block of users with it."""

from dataclasses import asdict, replace
from time import perf_counter
from typing import NamedTuple

import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.numerics.stopwatch import timed
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators.base import Generator, Model
from recs_core.retrieval.generators.imported import Imported
from recs_core.splits.splitter import Split


class Fitted(NamedTuple):
    model: Model
    seconds: float
    notes: tuple[str, ...] = ()


def fit(name: str, generator: Generator, train: Interactions) -> Fitted:
    # The copy has nothing cached, so the time is of all the work, and no matrix is kept.
    model, seconds = timed(lambda: Model.fit(generator, replace(train)))
    notes = (f"{name} {remark}." for remark in generator.remarks(generator.visible_rows(train)))
    return Fitted(model, seconds, tuple(notes))


def index(name: str, generator: Imported, lists: pl.DataFrame, split: Split) -> Fitted:
    """What stands in for a fit when the lists were made elsewhere."""
    started = perf_counter()
    arrays, skipped = generator.index(lists, split)
    counts = ", ".join(f"{n:,} {what.replace('_', ' ')}" for what, n in asdict(skipped).items())
    note = f"The imported lists of {name} have {counts}."
    return Fitted(Model(generator, arrays), perf_counter() - started, (note,))


def rank(model: Model, split: Split, histories: Interactions, depth: int) -> CandidateLists:
    return model.rank(split.train, histories, split.item_filter, depth)
