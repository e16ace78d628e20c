"""Settings and results as JSON, with their tables and arrays in files beside it. No pickles."""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import partial
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import polars as pl
from pydantic import BaseModel

from recs_core.errors import InputError
from recs_core.experiment.stage import Lazy
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.own_code import OwnCode


class Files(Protocol):
    def put_table(self, name: str, table: pl.DataFrame) -> None: ...

    def put_array(self, name: str, array: np.ndarray) -> None: ...


def encode(value: Any, files: Files | None = None, name: str = "value") -> Any:
    """A file is named after the fields that lead to it, as in `value-split-train-items`."""

    def inner(key: object, part: Any) -> Any:
        return encode(part, files, f"{name}-{key}")

    match value:
        case Enum():
            return {"enum": _class_name(value), "value": value.value}
        case None | bool() | int() | float() | str():
            return value
        case np.generic():
            return value.item()
        case Lazy():
            return {"lazy": encode(value.load(), files, name)}
        case np.ndarray() if files is not None:
            files.put_array(name, value)
            return {"array": name}
        case pl.DataFrame() if files is not None:
            # A category's code depends on the order in which the rows were read.
            files.put_table(name, value.with_columns(pl.col(pl.Categorical).cast(pl.String)))
            return {"table": name}
        case pl.Series():
            return {"series": encode(value.to_frame("id"), files, name)}
        case CandidateLists():  # the slots past a list's end hold whatever was in memory
            flat = {"items": value.items[value.filled()], "scores": value.scores[value.filled()]}
            return {"lists": encode(flat | {"lengths": value.lengths}, files, name)}
        case BaseModel():
            settings = value.model_dump(mode="json", exclude_unset=True)
            own_code = value.own_code() if isinstance(value, OwnCode) else None
            return {"model": _class_name(value), "settings": settings, "own_code": own_code}
        case _ if is_dataclass(value) or hasattr(value, "_fields"):
            keys = getattr(value, "_fields", None) or [each.name for each in fields(value)]
            parts = {key: inner(key, getattr(value, key)) for key in keys}
            return {"class": _class_name(value), "fields": parts}
        case Mapping():
            pairs = enumerate(value.items())
            return {"dict": [[key, inner(_file_name(key, at), part)] for at, (key, part) in pairs]}
        case list() | tuple():
            parts_in_order = [inner(at, part) for at, part in enumerate(value)]
            return parts_in_order if isinstance(value, list) else {"tuple": parts_in_order}
    raise TypeError(f"{name} is a {type(value).__name__}, which cannot be stored.")


def decode(tree: Any, files: Any = None) -> Any:
    """`files` gives back each `table` and `array` by its name."""
    inner = partial(decode, files=files)
    match tree:
        case {"enum": kind, "value": value}:
            return _class(kind)(value)
        case {"lazy": part}:
            return Lazy(partial(decode, part, files))
        case {"array": name}:
            return files.array(name)
        case {"table": name}:
            return files.table(name)
        case {"series": table}:
            return inner(table).to_series()
        case {"lists": flat}:
            return CandidateLists.from_flat(**inner(flat))
        case {"model": kind, "settings": settings, "own_code": own_code}:
            model = _class(kind).model_validate(settings)
            return _with_its_code(model, own_code) if own_code else model
        case {"class": kind, "fields": parts}:
            return _class(kind)(**{key: inner(part) for key, part in parts.items()})
        case {"dict": pairs}:
            return {key: inner(part) for key, part in pairs}
        case {"tuple": parts}:
            return tuple(map(inner, parts))
        case list():
            return list(map(inner, tree))
    return tree


def _file_name(key: object, position: int) -> str:
    return str(key) if re.fullmatch(r"\w{1,64}", str(key), re.ASCII) else f"at{position}"


def _class_name(value: object) -> str:
    return f"{type(value).__module__}:{type(value).__name__}"


def _class(name: str) -> Any:
    """Only plain holders of values are built, and only our own."""
    module, _, attribute = name.partition(":")
    kind = getattr(import_module(module), attribute) if module.startswith("recs_core.") else None
    if not (
        isinstance(kind, type)
        and (is_dataclass(kind) or issubclass(kind, Enum | BaseModel | tuple))
    ):
        raise TypeError(f"{name} is not something that recs-bench stores.")
    return kind


def _with_its_code(component: OwnCode, checksum: str) -> OwnCode:
    pinned = component.pinned()
    if pinned.own_code() != checksum:
        raise InputError(
            f"the code of {component.source} changed after it was benchmarked. Run again."
        )
    return pinned
