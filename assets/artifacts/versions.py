"""What decides a stage's result, read off the stage itself. No list of it is kept by hand."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from assets.artifacts.code import code_digest, digest
from recs_core.experiment import serializing
from recs_core.experiment.stage import Stage
from recs_core.reading.sources import Source


def stage_version(stage: Stage[Any]) -> str:
    """Of its code and its settings. Its inputs and its files have versions of their own."""
    settings = {each.name: _settings(getattr(stage, each.name)) for each in fields(stage)}
    libraries = [part.libraries() for part in stage.parts() if hasattr(part, "libraries")]
    return digest(stage_code(stage), content_digest(settings), libraries)


def stage_code(stage: Stage[Any]) -> str:
    ours = (part for part in stage.parts() if is_dataclass(part) or isinstance(part, BaseModel))
    modules = {type(part).__module__ for part in ours if not isinstance(part, Stage)}
    return code_digest(type(stage).__module__, serializing.__name__, *modules)


def stage_files(stage: Stage[Any]) -> list[str]:
    addresses = (part.address for part in stage.parts() if isinstance(part, Source))
    return list(dict.fromkeys(filter(None, addresses)))


def _settings(value: Any) -> Any:
    """A stage counts by its name. A file counts by its content, and not by where it lies."""
    if isinstance(value, Stage):
        return value.name
    if isinstance(value, Source) and value.address:
        return type(value).__name__
    if isinstance(value, Mapping):
        return {key: _settings(part) for key, part in value.items()}
    if is_dataclass(value):
        return {each.name: _settings(getattr(value, each.name)) for each in fields(value)}
    return value


def content_digest(value: Any) -> str:
    """The order of keys counts, since that of a search space decides what tuning finds."""
    contents = _Contents()
    return digest(json.dumps(serializing.encode(value, contents)), contents)


class _Contents(list[Any]):
    """Takes the place of files, for a value whose tables are small."""

    def put_table(self, name: str, table: pl.DataFrame) -> None:
        self.append(table.rows())

    def put_array(self, name: str, array: np.ndarray) -> None:
        self.append(array.tolist())
