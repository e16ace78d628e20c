"""Candidates as rows for training a ranker: every member's score and rank, and the label."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.rankers.features import Features, Layout
from recs_core.rankers.learners import as_frame
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.generators import Generator, Model
from recs_core.retrieval.merges import Merge
from recs_core.retrieval.rankings import Rankings
from recs_core.splits.splitter import Split


def training_table(
    split: Split, block: slice, lists: CandidateLists, members: Mapping[str, Model], depth: int
) -> pl.DataFrame:
    """For the judged users of a block. A member's rank is null beyond its top `depth`."""
    histories, held_out = split.block(block)
    lists = lists._replace(lengths=lists.lengths * (histories.lengths > 0))
    table = _slots(lists, "rank")
    for name, model in members.items():
        scorer, scores = model.scorer(split.train), np.empty(lists.items.shape)
        for user in np.flatnonzero(lists.lengths).tolist():
            length = lists.lengths[user]
            scores[user, :length] = scorer.score(histories, user, lists.items[user, :length])
        opinions = pl.Series(f"{name}_score", scores[lists.filled()]).replace(-np.inf, None)
        own = _slots(model.rank(split.train, histories, split.item_filter, depth), f"{name}_rank")
        table = table.with_columns(opinions).join(
            own, ["user", "item"], "left", maintain_order="left"
        )
    return _labelled(table, held_out)


def _labelled(table: pl.DataFrame, held_out: Interactions) -> pl.DataFrame:
    answers = pl.DataFrame(
        {"user": held_out.users(), "item": held_out.items, "value": held_out.values}
    )
    table = table.join(answers, ["user", "item"], "left", maintain_order="left")
    return table.select(
        held_out.user_ids.gather(table["user"]).alias("user_id"),
        held_out.item_ids.gather(table["item"]).alias("item_id"),
        pl.exclude("user", "item", "value"),
        label=pl.col("value").is_not_null().cast(pl.Int8),
        held_out_value="value",
    )


def feature_tables(
    split: Split, merge: Merge, n: int, generators: Mapping[str, Generator], layout: Layout
) -> Iterator[pl.DataFrame]:
    """For each block of judged and cold users, the features that a ranker here is given."""
    train = split.train
    item_filter = split.item_filter
    depth = merge.member_depth(n) + merge.conceal_top
    models = {name: Model.fit(generator, train) for name, generator in generators.items()}
    features = Features(layout, models, train, item_filter)
    for histories, held_out in map(split.block, split.blocks):
        offered = {g: models[g].rank(train, histories, item_filter, depth) for g in merge.sources}
        lists = merge.candidates(Rankings.of(offered, train, histories), n)
        values = [
            features.of(histories, user, lists.items[user, :length])
            for user, length in enumerate(lists.lengths)
        ]
        slots = _slots(lists, "rank")["user", "item"]
        yield _labelled(slots.hstack(as_frame(np.hstack(values), layout.names)), held_out)


def _slots(lists: CandidateLists, rank: str) -> pl.DataFrame:
    users, slots = np.nonzero(lists.filled())
    return pl.DataFrame(
        {"user": users.astype(np.int32), "item": lists.items[users, slots], rank: slots + 1}
    )
