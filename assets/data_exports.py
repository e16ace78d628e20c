"""Exports of data: the split, TREC files, or a ranker's training table."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from urllib.parse import quote

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from assets.artifacts.lists import read_lists
from assets.exports import published_value
from recs_core.atomic import replacing
from recs_core.data.moments import moment_name
from recs_core.data.rows import Rows
from recs_core.errors import InputError
from recs_core.experiment.benchmarked import ADVICE, Benchmarked
from recs_core.experiment.ranker_fitting import layout_for
from recs_core.experiment.stages.splitting import Fold, validation_of
from recs_core.experiment.training_table import feature_tables, training_table
from recs_core.splits.splitter import Split
from warehouse.storage.publications import Publication, in_fold

_MARK = "recs-bench"


@dataclass(frozen=True)
class DataExporter:
    publication: Publication
    results: Benchmarked

    def _cell(self, retriever: str, budget: int | None) -> tuple[str, int]:
        """By default, at the largest budget."""
        names = self.results.names(retriever, budget)
        return names[max(names)], max(names)

    def _files(self, retriever: str, n: int) -> list[str]:
        for name, budget, files in self.publication.list_files:
            if (name, budget) == (retriever, n):
                return files
        raise InputError(f"{retriever} is not in the suite. Add it to `generators`, and run again.")

    def split(self, to: Path) -> list[Path]:
        """A backtest gets a folder for each fold, named after its cut."""
        parts: dict[Path, tuple[Fold, str]] = {}
        sides = ["train", "held_out", *["context"] * self.publication.has_context]
        for number in range(1, len(self.publication.folds()) + 1):
            fold = published_value(self.publication, in_fold("split", number))
            folder = to / moment_name(fold.cut or 0) if self.publication.is_backtest else to
            parts |= {folder / f"{side}.parquet": (fold, side) for side in sides}
        for path in parts:
            if path.exists() and not _is_our_split(path):
                raise InputError(
                    f"{path} exists, and is not an earlier export. Use another folder."
                )
        for path, (fold, side) in parts.items():
            rows = _side(fold.load(), side)
            with replacing(path) as scratch:
                rows.write_parquet(scratch, metadata={_MARK: "split"})
        return list(parts)

    def trec(self, retriever: str, budget: int | None, to: Path) -> list[Path]:
        """A run and its qrels, for judged requests. Scores count down: trec_eval sorts by them."""
        name, n = self._cell(retriever, budget)
        files = self._files(name, n)
        split = self.results.fold.load()
        queries = split.held_out.labels()[:, -1].cast(pl.String)  # a number, or else the user
        users, items = _trec_ids(queries), _trec_ids(split.held_out.item_ids)
        plain = {"separator": " ", "include_header": False, "quote_style": "never"}
        with replacing(to / "run.trec") as scratch, scratch.open("wb") as out:
            for block, file in zip(split.blocks, files, strict=True):
                lists = read_lists(file).cut(n)
                user, slot = np.nonzero(lists.filled()[: max(0, split.n_judged - block.start)])
                columns = {"user": users.gather(user + block.start), "Q0": "Q0"}
                columns |= {"item": items.gather(lists.items[user, slot]), "rank": slot + 1}
                columns |= {"score": n - slot, "tag": retriever.replace(" ", "_")}
                pl.DataFrame(columns).write_csv(out, **plain)  # type: ignore[call-overload]
        held = split.held_out.span(slice(0, split.n_judged))
        # A grade is a whole number, and anything under 1 would not count as relevant.
        grades = np.clip(np.ceil(held.values), 1, 2**31 - 1).astype(np.int64)
        qrels = {"user": users.gather(held.groups()), "zero": 0, "item": items.gather(held.items)}
        with replacing(to / "qrels.trec") as scratch:
            pl.DataFrame(qrels | {"grade": grades}).write_csv(scratch, **plain)  # type: ignore[call-overload]
        return [to / "run.trec", to / "qrels.trec"]

    def training(self, retriever: str, budget: int | None, to: Path) -> list[Path]:
        results = self.results
        name, n = self._cell(retriever, budget)
        recipe = results.plan(retriever, results.variant_of(retriever, with_ranker=False), n)[n]
        split = results.fold.load()
        depth = recipe.merge.member_depth(n)
        models = {each: results.fitted(each).model.load() for each in recipe.sources}
        tables = (
            training_table(split, block, read_lists(file).cut(n), models, depth)
            for block, file in zip(split.blocks, self._files(name, n), strict=True)
        )
        return _write_training(tables, to)

    def validation_training(self, retriever: str, budget: int | None, to: Path) -> list[Path]:
        """What the ranker of a run learns from, with the features that it is given."""
        results = self.results
        _, n = self._cell(retriever, budget)
        variant = results.variant_of(retriever, with_ranker=results.has_ranker)
        plan = results.plan(retriever, variant, n if retriever == ADVICE else None)
        split = validation_of(results.fold).require().load()
        ranker = plan[n].ranker
        layout = ranker.layout if ranker else layout_for(plan, (), split)
        generators = results.refittable(retriever, layout.generators, "Use --labels held-out.")
        return _write_training(feature_tables(split, plan[n], n, generators, layout), to)


def _side(split: Split, side: str) -> pl.DataFrame:
    """The train rows, what each request wants, or each one's context."""
    held_out = split.held_out
    part: Rows = split.train if side == "train" else held_out
    if side == "context" and split.contexts:
        contexts = split.contexts.of(np.arange(held_out.count), held_out.user_ids)
        part = replace(contexts, sessions=None)
    rows = part.to_rows().rename({"user": "user_id", "item": "item_id"})
    if side != "train":
        rows = held_out.labels()[part.groups()].hstack(rows.drop("user_id"))
    return rows.with_columns(pl.col("^time$").cast(pl.Datetime("ns", "UTC")))


def _write_training(blocks: Iterator[pl.DataFrame], to: Path) -> list[Path]:
    tables = map(pl.DataFrame.to_arrow, blocks)
    path = to / "training.parquet"
    first = next(tables)
    with replacing(path) as scratch, pq.ParquetWriter(scratch, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
    return [path]


def _is_our_split(path: Path) -> bool:
    """The user's own log may well be called train.parquet."""
    with suppress(OSError, ValueError):
        return _MARK.encode() in (pq.read_metadata(path).metadata or {})
    return False


def _trec_ids(ids: pl.Series) -> pl.Series:
    """TREC files split on whitespace, so that and `%` are percent-encoded."""
    return pl.Series([re.sub(r"[\s%]", lambda found: quote(found[0]), text) for text in ids])
