"""A retriever as a folder: one JSON file, Parquet for the ids, and plain arrays. No pickles."""

import hashlib
import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.errors import InputError, check_format
from recs_core.numerics.arrays import Arrays
from recs_core.retrieval.generators import GENERATORS, Custom, Imported, Model
from recs_core.retrieval.merges import dump_plan, parse_plan
from recs_core.serving.retriever import Retriever

FORMAT = 1
_INDEX = "retriever.json"


def save(retriever: Retriever, folder: str | Path) -> None:
    """Write a retriever to `folder`, which must be new, empty or an earlier export."""
    folder = Path(folder).resolve()
    check_destination(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as scratch:
        new = Path(scratch, "new")
        new.mkdir()
        _write(retriever, new)
        if folder.exists():
            folder.rename(Path(scratch, "old"))
        new.rename(folder)


def check_destination(folder: Path) -> None:
    """Refuse a folder that holds anything but an earlier export, since it will be replaced."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        try:
            ours = {_INDEX, "__pycache__", *json.loads((folder / _INDEX).read_bytes())["files"]}
        except (OSError, ValueError, KeyError, TypeError):
            ours = set()
        if not ours or any(path.name not in ours for path in folder.iterdir()):
            raise InputError(f"{folder} holds other files. Export to a new or empty folder.")


def _write(retriever: Retriever, folder: Path) -> None:
    train, generators = retriever._train, {}
    train.user_ids.to_frame("id").write_parquet(folder / "users.parquet")
    train.item_ids.to_frame("id").write_parquet(folder / "items.parquet")
    _save_arrays(folder / "train.npz", train.arrays() | {"blocked": retriever._item_filter.blocked})
    for name, model in retriever._models.items():
        generator = model.generator
        if isinstance(generator, Custom) and generator.file:
            shutil.copyfile(generator.file, folder / f"{name}.py")
            generator = generator.at(Path(f"{name}.py"))
        elif isinstance(generator, Imported):
            generator = generator.with_params(path=Path(generator.path).name)
        generators[name] = GENERATORS.dump(generator)
        _save_arrays(folder / f"model-{name}.npz", model.arrays)
    index = {
        "format": FORMAT,
        "name": retriever.name,
        "allow_repeats": retriever._item_filter.allow_repeats,
        "generators": generators,
        "plan": dump_plan(retriever._plan),
        "files": {path.name: _digest(path) for path in sorted(folder.iterdir())},
    }
    (folder / _INDEX).write_text(json.dumps(index, indent=1), "utf-8")


def load(folder: str | Path) -> Retriever:
    """Open an exported retriever. One that holds a generator of your own runs that code."""
    folder = Path(folder)
    try:
        index = json.loads((folder / _INDEX).read_bytes())
        check_format(index["format"], FORMAT, folder)
        return _read(index, folder)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{folder} is not a whole exported retriever ({error}). Export it again."
        ) from None


def _read(index: dict[str, Any], folder: Path) -> Retriever:
    # Kernels check no bounds, so files that do not belong together must not reach them.
    for name, digest in index["files"].items():
        if _digest(folder / name) != digest:
            raise ValueError(f"{name} has changed")
    models = {}
    for name, table in index["generators"].items():
        generator = GENERATORS.parse(table)
        if isinstance(generator, Custom) and generator.file:
            generator = generator.at(folder.resolve() / generator.file)
        models[name] = Model(generator, _load_arrays(folder / f"model-{name}.npz"))
    arrays = _load_arrays(folder / "train.npz")
    user_ids, item_ids = (
        pl.read_parquet(folder / f"{ids}.parquet", glob=False)["id"] for ids in ("users", "items")
    )
    return Retriever(
        index["name"],
        parse_plan(index["plan"]),
        models,
        Interactions.from_arrays(user_ids, item_ids, arrays),
        ItemFilter(arrays["blocked"], index["allow_repeats"]),
    )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _save_arrays(path: Path, arrays: Arrays) -> None:
    np.savez(path, allow_pickle=False, **arrays)


def _load_arrays(path: Path) -> Arrays:
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)
