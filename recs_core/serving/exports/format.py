"""A retriever as files: one JSON index, tables, and plain arrays. No pickles."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from recs_core.data.attributes import TABLES, Attributes
from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.data.placements import Placement
from recs_core.rankers.ranker import Ranker
from recs_core.retrieval.generators import GENERATORS, Imported, Model
from recs_core.retrieval.merges import MERGES, Merge
from recs_core.retrieval.own_code import OwnCode
from recs_core.retriever.fitted import Retriever
from recs_core.retriever.recipe import Recipe
from recs_core.serving.exports.array_files import read_arrays, read_ids, write_arrays, write_ids
from recs_core.serving.exports.folder import (
    Index,
    Write,
    opened,
    remove_unlisted,
    replace_export,
    version_of,
    write_export,
)
from recs_core.settings import Kind

_RANKER_CODE = "_ranker.py"
_USERS = "users.arrow"
_UNAVAILABLE = "unavailable.parquet"


def save(retriever: Retriever, folder: str | Path) -> None:
    """Write a retriever to `folder`, which must be new, empty or an earlier export."""
    write_export(Path(folder), _index(retriever), _files(retriever))


def erase_from(folder: Path, user_ids: Collection[str]) -> bool:
    """Write an export again without these users. Returns whether it had any of them."""
    retriever = load(folder)
    if not (rest := retriever.without_users(user_ids)):
        remove_unlisted(folder)  # an erasure that was killed may have left the old files
        return False
    kept = {"version": retriever.version, "data_until": _index(retriever)["data_until"]}
    replace_export(folder, _index(rest) | kept, _files(rest))
    return True


def _files(retriever: Retriever) -> Iterator[tuple[str, Write]]:
    train, blocked = retriever.train, retriever.item_filter.blocked
    yield _USERS, partial(write_ids, train.user_ids)
    yield "items.parquet", train.item_ids.to_frame("id").write_parquet
    yield "train.npz", partial(write_arrays, train.arrays() | {"blocked": blocked})
    for name, model in retriever.models.items():
        yield f"model-{name}.npz", partial(write_arrays, model.arrays)
        yield from _code_files(model.generator, f"{name}.py")
    for name, table in train.attribute_tables().items():
        yield f"attributes-{name}.parquet", table.write_parquet
    for rule, arrays in retriever.rules.items():
        yield f"rule-{rule}.npz", partial(write_arrays, arrays)
    if retriever.unavailable:
        yield _UNAVAILABLE, pl.DataFrame({"id": retriever.unavailable}).write_parquet
    for n, ranker in _rankers(retriever).items():
        yield f"ranker-{n}.npz", partial(write_arrays, ranker.arrays)
        yield from _code_files(ranker.learner, _RANKER_CODE)


def _code_files(component: object, name: str) -> Iterator[tuple[str, Write]]:
    if isinstance(component, OwnCode) and component.file:
        yield name, methodcaller("write", component.code())
        if modules := component.modules():
            table = pl.DataFrame({"path": list(modules), "code": list(modules.values())})
            yield _modules_file(name), table.write_parquet


def _modules_file(code_file: str) -> str:
    return f"modules-{Path(code_file).stem}.parquet"


def _index(retriever: Retriever) -> Index:
    generators = {}
    for name, model in retriever.models.items():
        generator = _moved(model.generator, f"{name}.py")
        if isinstance(generator, Imported):
            generator = generator.with_params(path=Path(generator.path).name)
        generators[name] = GENERATORS.dump(generator)
    return {
        "name": retriever.name,
        "data_until": retriever.data_until and retriever.data_until.isoformat(),
        "allow_repeats": retriever.item_filter.allow_repeats,
        "placement": retriever.placement,
        "rules": list(retriever.rules),
        "generators": generators,
        "plan": {str(n): MERGES.dump(recipe.as_merge()) for n, recipe in retriever.plan.items()},
        "rankers": {
            n: replace(ranker, learner=_moved(ranker.learner, _RANKER_CODE)).describe()
            for n, ranker in _rankers(retriever).items()
        },
    }


def _rankers(retriever: Retriever) -> dict[int, Ranker]:
    return {n: recipe.ranker for n, recipe in retriever.plan.items() if recipe.ranker}


def served_merges(index: Index) -> dict[int, Merge]:
    """What an export's retriever is at each budget, without loading it."""
    return {int(n): MERGES.parse(table) for n, table in index["plan"].items()}


def _moved(component: Kind, name: str) -> Kind:
    """With any file of the user's code as it is named in the export."""
    if isinstance(component, OwnCode) and component.file:
        return component.at(Path(name))
    return component


def _with_its_code(component: Kind, files: dict[str, IO[bytes]]) -> Kind:
    if isinstance(component, OwnCode) and component.file:
        (code := files[component.file.name]).seek(0)
        modules = {}
        if table := files.get(_modules_file(component.file.name)):
            table.seek(0)
            modules = {row["path"]: row["code"] for row in _load_table(table).to_pylist()}
        return component.at(Path(code.name).resolve()).with_code(code.read(), modules)
    return component


def load(folder: str | Path, *, mmap: bool = False) -> Retriever:
    """Open an exported retriever. One that holds a generator of your own runs that code.

    With `mmap`, processes share its arrays, and its files must not be overwritten in place.
    """
    with opened(Path(folder)) as (index, files):
        retriever = _read(index, files, mmap)
        retriever.version = version_of(index)
        if "data_until" in index:
            retriever.data_until = index["data_until"] and datetime.fromisoformat(
                index["data_until"]
            )
        return retriever


def _read(index: Index, files: dict[str, IO[bytes]], mmap: bool) -> Retriever:
    load_arrays = partial(read_arrays, mmap=mmap)
    models = {}
    for name, table in index["generators"].items():
        generator = _with_its_code(GENERATORS.parse(table), files)
        models[name] = Model(generator.pinned(), load_arrays(files[f"model-{name}.npz"]))
    rankers = {}
    for n, table in index.get("rankers", {}).items():
        ranker = Ranker.described(table, load_arrays(files[f"ranker-{n}.npz"]))
        rankers[int(n)] = replace(ranker, learner=_with_its_code(ranker.learner, files))
    arrays = load_arrays(files["train.npz"])
    stored = ((name, files.get(f"attributes-{name}.parquet")) for name in TABLES)
    attributes = {name: pl.DataFrame(_load_table(file)) for name, file in stored if file}
    item_ids = _load_ids(files["items.parquet"])
    is_early = _USERS not in files  # formats 1 to 4
    user_ids = _load_ids(files["users.parquet"]) if is_early else read_ids(files[_USERS], mmap)
    return Retriever(
        index["name"],
        {n: Recipe.of(merge, rankers.get(n)) for n, merge in served_merges(index).items()},
        models,
        Interactions.from_arrays(user_ids, item_ids, arrays, None, Attributes.of(attributes)),
        ItemFilter(
            arrays["blocked"], index["allow_repeats"], Placement(index.get("placement", "user"))
        ),
        {rule: load_arrays(files[f"rule-{rule}.npz"]) for rule in index.get("rules", ())},
        _load_ids(files[_UNAVAILABLE]).to_list() if _UNAVAILABLE in files else (),
    )


def _load_table(file: IO[bytes]) -> pa.Table:
    """On this thread. Polars would wait for its thread pool, which a forked worker lacks."""
    return pq.ParquetFile(pa.BufferReader(file.read())).read(use_threads=False)


def _load_ids(file: IO[bytes]) -> pl.Series:
    """A batch at a time, so that millions of them are never held twice."""
    batches = pq.ParquetFile(pa.BufferReader(file.read())).iter_batches(use_threads=False)
    ids = pl.Series("id", dtype=pl.String)
    for batch in batches:
        ids.append(pl.Series("id", batch["id"], pl.String))
    return ids
