"""Requests to the generators that go by vectors: with a history, and with an index."""

import statistics
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import shops, tables
from benchmarks.race import each_request
from recs_core import Interactions, Retriever
from recs_core.data.settings import LogSettings
from recs_core.reading.files import read_log
from recs_core.retrieval.generators import GENERATORS, Model
from recs_core.retrieval.merges import Single
from recs_core.retriever.recipe import Recipe
from recs_core.splits import SPLITS
from recs_core.splits.splitter import Split, Splitter

_USERS, _ROUNDS = 500, 5
_SPLITTER = Splitter(SPLITS.parse("leave-one-out"), sample_users=_USERS)


def sequence_requests(name: str, path: Path) -> str:
    """A request costs the same however long the network was trained, so one epoch will do."""
    split = _SPLITTER.split(Interactions.from_rows(read_log(str(path), LogSettings()).rows))
    retrievers = _fitted(split, Sequence={"kind": "Sequence", "epochs": 1}, EASE={"kind": "EASE"})
    train, users = split.train, split.held_out.user_ids.to_list()
    long = np.flatnonzero(train.lengths >= 50)[:_USERS]
    histories = [train.item_ids.gather(train.rows_of(user)[0][:50]).to_list() for user in long]
    jobs = {
        "a known user": _in_turns(retrievers, _known, users),
        "a history of 50": _in_turns(
            retrievers, lambda each, items: each.retrieve(None, 100, history=items), histories
        ),
    }
    rows = [
        [job, *map(tables.time, times.values()), f"{times['Sequence'] / times['EASE']:.1f}×"]
        for job, times in jobs.items()
    ]
    return tables.table([f"One request on {name}", *retrievers, "cost in EASE requests"], rows)


def indexed_requests(items: int) -> str:
    split = _SPLITTER.split(shops.sparse_rows(items))
    als = {"kind": "ALS", "alpha": 30, "l2": 3, "iterations": 4}
    twins = {f"share-{s}": als | {"index": True, "index_share": s / 100} for s in (1, 5)}
    retrievers, users = _fitted(split, exact=als, **twins), split.held_out.user_ids.to_list()
    times = _in_turns(retrievers, _known, users)
    lists = {name: [_known(each, user) for user in users] for name, each in retrievers.items()}
    answers = split.held_out.item_ids.gather(split.held_out.items)
    rows = [
        [
            f"`index_share = {twins[name]['index_share']}`" if name in twins else "no index",
            tables.time(times[name]),
            f"{times['exact'] / times[name]:.1f}×",
            f"{np.mean([*map(np.isin, lists['exact'], own)]):.0%}",
            f"{np.mean([*map(np.isin, answers, own)]):.3f}",
        ]
        for name, own in lists.items()
    ]
    header = [f"ALS on {items:,} items", "one request", "ratio", "of the exact top 100", "recall"]
    return tables.table(header, rows)


def _fitted(split: Split, **generators: dict[str, Any]) -> dict[str, Retriever]:
    models = {n: Model.fit(GENERATORS.parse(table), split.train) for n, table in generators.items()}
    return {
        name: Retriever(
            name, {100: Recipe(Single(members=(name,)))}, models, split.train, split.item_filter
        )
        for name in models
    }


def _known(retriever: Retriever, user: str) -> list[str]:
    return retriever.retrieve(user, 100).item_ids


def _in_turns(
    retrievers: Mapping[str, Retriever],
    request: Callable[[Retriever, Any], object],
    asked: list[Any],
) -> dict[str, float]:
    rounds = [
        [each_request(partial(request, each), asked)[0] for each in retrievers.values()]
        for _ in range(_ROUNDS)
    ]
    return dict(zip(retrievers, map(statistics.median, zip(*rounds, strict=True)), strict=True))
