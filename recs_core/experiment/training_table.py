"""Candidates as rows for training a ranker: every member's score and rank, and the label."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from recs_core.data.requests import HeldOut
from recs_core.rankers.features import Features, Layout
from recs_core.rankers.learners import as_frame
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import Generator, Model
from recs_core.retrieval.rankings import Rankings
from recs_core.retriever.recipe import Recipe
from recs_core.splits.splitter import Split


def training_table(
    split: Split, block: slice, lists: CandidateLists, members: Mapping[str, Model], depth: int
) -> pl.DataFrame:
    """For the judged users of a block. A member's rank is null beyond its top `depth`."""
    requests, held_out = split.batch(block)
    lists = lists._replace(lengths=lists.lengths * held_out.is_judged)
    table = _slots(lists, "rank")
    for name, model in members.items():
        scorer = model.scorer(split.train)
        scores = np.empty(lists.items.shape)
        for user in np.flatnonzero(lists.lengths).tolist():
            length = lists.lengths[user]
            scores[user, :length] = scorer.score(requests, user, lists.items[user, :length])
        opinions = pl.Series(f"{name}_score", scores[lists.filled()]).replace(-np.inf, None)
        own = _slots(model.rank(split.train, requests, split.item_filter, depth), f"{name}_rank")
        table = table.with_columns(opinions).join(
            own, ["user", "item"], "left", maintain_order="left"
        )
    return _labelled(table, held_out)


def _labelled(table: pl.DataFrame, held_out: HeldOut) -> pl.DataFrame:
    answers = pl.DataFrame(
        {"user": held_out.groups(), "item": held_out.items, "value": held_out.values}
    )
    table = table.join(answers, ["user", "item"], "left", maintain_order="left")
    return table.select(
        *held_out.labels()[table["user"]],
        held_out.item_ids.gather(table["item"]).alias("item_id"),
        pl.exclude("user", "item", "value"),
        label=pl.col("value").is_not_null().cast(pl.Int8),
        held_out_value="value",
    )


def feature_tables(
    split: Split, recipe: Recipe, n: int, generators: Mapping[str, Generator], layout: Layout
) -> Iterator[pl.DataFrame]:
    """For each block of judged and cold users, the features that a ranker here is given."""
    train, item_filter = split.train, split.item_filter
    models = {name: Model.fit(generator, train) for name, generator in generators.items()}
    features = Features(
        layout, {g: model.ready(train, item_filter) for g, model in models.items()}, train
    )
    for requests, held_out in map(split.batch, split.blocks):
        offered = {
            g: models[g].rank(train, requests, item_filter, recipe.depth(n)) for g in recipe.sources
        }
        lists = recipe.candidates(Rankings.of(offered, train, requests), n)
        values = [
            features.of(requests, user, lists.items[user, :length])
            for user, length in enumerate(lists.lengths)
        ]
        slots = _slots(lists, "rank")["user", "item"]
        yield _labelled(slots.hstack(as_frame(np.hstack(values), layout.names)), held_out)


def _slots(lists: CandidateLists, rank: str) -> pl.DataFrame:
    users, slots = np.nonzero(lists.filled())
    return pl.DataFrame(
        {"user": users.astype(np.int32), "item": lists.items[users, slots], rank: slots + 1}
    )
