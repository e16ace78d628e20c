"""A retriever as a folder: one JSON file, Parquet for the ids, and plain arrays. No pickles.

Each file's name holds its checksum, and the JSON file that lists them is replaced last, in one
step. So a reader finds the old retriever or the new one, even if the writer is killed.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from recs_core.data.attributes import TABLES, Attributes
from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.errors import InputError, check_format
from recs_core.numerics.arrays import Arrays
from recs_core.rankers.learners import CustomRanker
from recs_core.rankers.ranker import Ranker
from recs_core.retrieval.generators import GENERATORS, Custom, Imported, Model
from recs_core.retrieval.merges import dump_plan, parse_plan
from recs_core.retrieval.own_code import OwnCode
from recs_core.serving.retriever import Retriever
from recs_core.settings import Kind

FORMAT = 2
_INDEX, _LOCK, _PARTIAL = "retriever.json", ".lock", ".partial"
_RANKER_CODE = "_ranker.py"
_STORED = re.compile(r"[\w-]+\.[0-9a-f]{12}\.(parquet|npz|py)")

Write = Callable[[IO[bytes]], object]


def save(retriever: Retriever, folder: str | Path) -> None:
    """Write a retriever to `folder`, which must be new, empty or an earlier export."""
    from filelock import FileLock  # slow to import, and loading never needs it

    folder = Path(folder)
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK):
        # Besides the export that is there, a killed `save` may have left files.
        names, checksums = {path.name for path in folder.iterdir()}, {}
        earlier = names & _listed_files(folder) | set(filter(_STORED.fullmatch, names))
        for name, write in _files(retriever):
            checksums[name] = _write_partial(folder, write)
            (folder / _PARTIAL).replace(folder / _stored_name(name, checksums[name]))
        index = json.dumps(_index(retriever) | {"files": checksums}, indent=1).encode()
        _write_partial(folder, lambda file: file.write(index))
        (folder / _PARTIAL).replace(folder / _INDEX)
        for name in earlier - {_stored_name(*each) for each in checksums.items()}:
            (folder / name).unlink(missing_ok=True)


def check_destination(folder: Path) -> None:
    """Refuse a folder that holds anything but an earlier export, since that will be replaced."""
    if folder.exists():
        names = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
        ours = {_LOCK, _PARTIAL, "__pycache__", *filter(_STORED.fullmatch, names)}
        if listed := _listed_files(folder):
            ours |= {_INDEX, *listed}
        if names - ours:
            raise InputError(f"{folder} holds other files. Export to a new or empty folder.")


def _listed_files(folder: Path) -> set[str]:
    """The files of the export that is there. One from a later release is refused."""
    with suppress(OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError):
        return set(_stored_names(json.loads((folder / _INDEX).read_bytes()), folder).values())
    return set()


def _stored_names(index: dict[str, Any], folder: Path) -> dict[str, str]:
    check_format(index["format"], FORMAT, folder)
    return {
        name: name if index["format"] == 1 else _stored_name(name, checksum)
        for name, checksum in index["files"].items()
    }


def _stored_name(name: str, checksum: str) -> str:
    return f"{Path(name).stem}.{checksum[:12]}{Path(name).suffix}"


def _write_partial(folder: Path, write: Write) -> str:
    with (folder / _PARTIAL).open("w+b") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())
        return _checksum(file)


def _files(retriever: Retriever) -> Iterator[tuple[str, Write]]:
    train, blocked = retriever._train, retriever._item_filter.blocked
    yield "users.parquet", train.user_ids.to_frame("id").write_parquet
    yield "items.parquet", train.item_ids.to_frame("id").write_parquet
    yield "train.npz", partial(_save_arrays, train.arrays() | {"blocked": blocked})
    for name, model in retriever._models.items():
        yield f"model-{name}.npz", partial(_save_arrays, model.arrays)
        if isinstance(model.generator, Custom) and model.generator.file:
            yield f"{name}.py", methodcaller("write", model.generator.code())
    for name, table in train.attributes.tables().items() if train.attributes else ():
        yield f"attributes-{name}.parquet", table.write_parquet
    for n, ranker in retriever._rankers.items():
        yield f"ranker-{n}.npz", partial(_save_arrays, ranker.arrays)
        if isinstance(ranker.learner, CustomRanker) and ranker.learner.file:
            yield _RANKER_CODE, methodcaller("write", ranker.learner.code())


def _index(retriever: Retriever) -> dict[str, Any]:
    generators = {}
    for name, model in retriever._models.items():
        generator = _moved(model.generator, f"{name}.py")
        if isinstance(generator, Imported):
            generator = generator.with_params(path=Path(generator.path).name)
        generators[name] = GENERATORS.dump(generator)
    return {
        "format": FORMAT,
        "name": retriever.name,
        "allow_repeats": retriever._item_filter.allow_repeats,
        "generators": generators,
        "plan": dump_plan(retriever._plan),
        "rankers": {
            n: replace(ranker, learner=_moved(ranker.learner, _RANKER_CODE)).describe()
            for n, ranker in retriever._rankers.items()
        },
    }


def _moved(component: Kind, name: str) -> Kind:
    """With any file of the user's code as it is named in the export."""
    if isinstance(component, OwnCode) and component.file:
        return component.at(Path(name))
    return component


def _with_its_code(component: Kind, files: dict[str, IO[bytes]]) -> Kind:
    if isinstance(component, OwnCode) and component.file:
        (code := files[component.file.name]).seek(0)
        return component.at(Path(code.name).resolve()).pinned(code.read())
    return component


def load(folder: str | Path) -> Retriever:
    """Open an exported retriever. One that holds a generator of your own runs that code."""
    folder = Path(folder)
    try:
        with ExitStack() as stack:
            return _read(*_open_files(folder, stack))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{folder} is not a whole exported retriever ({error}). Export it again."
        ) from None


def _open_files(folder: Path, stack: ExitStack) -> tuple[dict[str, Any], dict[str, IO[bytes]]]:
    """An open file stays readable when a new export deletes it."""
    while True:
        with (folder / _INDEX).open("rb") as opened:
            index = json.load(opened)
            try:
                names = _stored_names(index, folder).items()
                return index, {n: stack.enter_context((folder / s).open("rb")) for n, s in names}
            except FileNotFoundError:
                if os.path.samestat(os.fstat(opened.fileno()), (folder / _INDEX).stat()):
                    raise  # it was lost, and not replaced by a new export


def _read(index: dict[str, Any], files: dict[str, IO[bytes]]) -> Retriever:
    # Kernels check no bounds, so files that do not belong together must not reach them.
    for name, file in files.items():
        if _checksum(file) != index["files"][name]:
            raise ValueError(f"{name} has changed")
    models = {}
    for name, table in index["generators"].items():
        generator = _with_its_code(GENERATORS.parse(table), files)
        models[name] = Model(generator.pinned(), _load_arrays(files[f"model-{name}.npz"]))
    rankers = {}
    for n, table in index.get("rankers", {}).items():
        ranker = Ranker.described(table, _load_arrays(files[f"ranker-{n}.npz"]))
        rankers[int(n)] = replace(ranker, learner=_with_its_code(ranker.learner, files))
    arrays = _load_arrays(files["train.npz"])
    stored = ((name, files.get(f"attributes-{name}.parquet")) for name in TABLES)
    attributes = {name: pl.DataFrame(_load_table(file)) for name, file in stored if file}
    user_ids, item_ids = _load_ids(files["users.parquet"]), _load_ids(files["items.parquet"])
    return Retriever(
        index["name"],
        parse_plan(index["plan"]),
        models,
        Interactions.from_arrays(user_ids, item_ids, arrays, None, Attributes.of(attributes)),
        ItemFilter(arrays["blocked"], index["allow_repeats"]),
        rankers,
    )


def _checksum(file: Any) -> str:
    file.seek(0)
    checksum = hashlib.file_digest(file, "sha256").hexdigest()
    file.seek(0)
    return checksum


def _save_arrays(arrays: Arrays, file: IO[bytes]) -> None:
    np.savez(file, allow_pickle=False, **arrays)


def _load_arrays(file: IO[bytes]) -> Arrays:
    with np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


def _load_table(file: IO[bytes]) -> pa.Table:
    """On this thread. Polars would wait for its thread pool, which a forked worker lacks."""
    return pq.ParquetFile(pa.BufferReader(file.read())).read(use_threads=False)


def _load_ids(file: IO[bytes]) -> pl.Series:
    return pl.Series("id", _load_table(file)["id"].to_pylist(), pl.String)
