"""Taking results home: a retriever, the split, TREC files, or a ranker's training table."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from urllib.parse import quote

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from assets.codecs import get_interactions, get_model, get_split, lists_in
from assets.steps.retrieval import identity
from assets.store import Artifact
from recs_core.errors import InputError, unknown
from recs_core.generators import Imported, Model
from recs_core.interactions import Interactions
from recs_core.lists import Rules
from recs_core.merges import Plan, parse_plan
from recs_core.retriever import Retriever
from recs_core.split import Split
from recs_core.training_table import training_table
from warehouse.folder import replacing
from warehouse.publications import Publication

_MARK = "recs-bench"


@dataclass(frozen=True)
class Exporter:
    publication: Publication

    def _artifact(self, name: str) -> Artifact:
        if artifact := Artifact.find(self.publication.artifacts[name]):
            return artifact
        dataset = self.publication.dataset
        raise InputError(
            f"{dataset}/{name} is lost. `recs-bench run --dataset {dataset}` mends it."
        )

    @cached_property
    def _split(self) -> Split:
        return get_split(self._artifact("split"))

    def _plan(self, retriever: str) -> Plan:
        if retriever not in self.publication.plans:
            raise unknown("retriever", retriever, self.publication.plans)
        return parse_plan(self.publication.plans[retriever])

    def _models(self, plan: Plan) -> dict[str, Model]:
        models = {}
        for name in dict.fromkeys(member for merge in plan.values() for member in merge.sources):
            artifact = self._artifact(f"models/{name}")
            models[name] = get_model(artifact)
            if identity(models[name].generator)[1] != artifact.facts["identity"][1]:
                raise InputError(f"the code of {name} changed after it was benchmarked. Run again.")
        return models

    def _files(self, retriever: str, budget: int | None) -> tuple[int, list[str]]:
        n = budget or max(self._plan(retriever))
        if n not in self._plan(retriever):
            raise unknown("budget", str(n), map(str, self._plan(retriever)))
        cells = self.publication.list_files
        return n, next(files for name, at, files in cells if (name, at) == (retriever, n))

    def retriever(self, name: str, benchmarked: bool) -> Retriever:
        plan = self._plan(name)
        models = self._models(plan)
        if benchmarked:
            return Retriever(name, plan, models, self._split.train, self._split.rules)
        if any(isinstance(model.generator, Imported) for model in models.values()):
            raise InputError(
                f"{name} has imported lists, which cannot be refitted. Add --benchmarked."
            )
        rows, split = self._all_rows(), self._artifact("split")
        eligible = split.table("eligible")["item"] if split.has_table("eligible") else None
        rules = Rules.of(rows, eligible, split.facts["allow_repeats"])
        refitted = {member: Model.fit(model.generator, rows) for member, model in models.items()}
        return Retriever(name, plan, refitted, rows, rules)

    def _all_rows(self) -> Interactions:
        stored = self._artifact("interactions")
        rows = get_interactions(stored, "rows")
        if not stored.has_table("test-users"):
            return rows
        both = pl.concat(
            [rows.to_rows(), get_interactions(stored, "test").to_rows()], how="diagonal"
        )
        if "time" in both.columns:  # held-out rows without a time come last
            last = pl.col("time").fill_null(pl.max("time") + 1)
            both = both.drop("time") if rows.times is None else both.with_columns(last)
        return Interactions.from_rows(both, rows.binary)

    def split(self, to: Path) -> list[Path]:
        parts = {
            to / "train.parquet": self._split.train,
            to / "held_out.parquet": self._split.held_out,
        }
        for path in parts:
            if path.exists() and not _is_our_split(path):
                raise InputError(
                    f"{path} exists, and is not an earlier export. Use another folder."
                )
        for path, part in parts.items():
            rows = part.to_rows().rename({"user": "user_id", "item": "item_id"})
            if part.times is not None:
                rows = rows.with_columns(pl.col("time").cast(pl.Datetime("ns", "UTC")))
            with replacing(path) as scratch:
                rows.write_parquet(scratch, metadata={_MARK: "split"})
        return list(parts)

    def trec(self, retriever: str, budget: int | None, to: Path) -> list[Path]:
        """A run and its qrels, for judged users. Scores count down: trec_eval sorts by them."""
        (n, files), split = self._files(retriever, budget), self._split
        users, items = _trec_ids(split.held_out.user_ids), _trec_ids(split.held_out.item_ids)
        plain = {"separator": " ", "include_header": False, "quote_style": "never"}
        with replacing(to / "run.trec") as scratch, scratch.open("wb") as out:
            for block, file in zip(split.blocks, files, strict=True):
                lists = lists_in(file).cut(n)
                user, slot = np.nonzero(
                    lists.filled()[: max(0, split.counts.judged_users - block.start)]
                )
                columns = {"user": users.gather(user + block.start), "Q0": "Q0"}
                columns |= {"item": items.gather(lists.items[user, slot]), "rank": slot + 1}
                columns |= {"score": n - slot, "tag": retriever.replace(" ", "_")}
                pl.DataFrame(columns).write_csv(out, **plain)  # type: ignore[call-overload]
        held = split.held_out.span(slice(0, split.counts.judged_users))
        # A grade is a whole number, and anything under 1 would not count as relevant.
        grades = np.clip(np.ceil(held.values), 1, 2**31 - 1).astype(np.int64)
        qrels = {"user": users.gather(held.users()), "zero": 0, "item": items.gather(held.items)}
        with replacing(to / "qrels.trec") as scratch:
            pl.DataFrame(qrels | {"grade": grades}).write_csv(scratch, **plain)  # type: ignore[call-overload]
        return [to / "run.trec", to / "qrels.trec"]

    def training(self, retriever: str, budget: int | None, to: Path) -> list[Path]:
        (n, files), split, plan = self._files(retriever, budget), self._split, self._plan(retriever)
        models, path = self._models({n: plan[n]}), to / "training.parquet"
        tables = (
            training_table(split, block, lists_in(file).cut(n), models, plan[n].asks(n)).to_arrow()
            for block, file in zip(split.blocks, files, strict=True)
        )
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
