"""Each term, kind of retriever and metric in a sentence, for a reader new to the field."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from recs_core.data.placements import Placement

_TABLES = tomllib.loads(files(__package__).joinpath("glossary.toml").read_text("utf-8"))

TERMS: dict[str, str] = _TABLES["terms"]
KINDS: dict[str, str] = _TABLES["kinds"]
METRICS: dict[str, str] = _TABLES["metrics"]
SEGMENT_NAMES: dict[str, str] = _TABLES["segments"]
WARNINGS: dict[str, str] = _TABLES["warnings"]
"""What a note of each code means for someone who must decide."""
PLACEMENTS: dict[str, dict[str, str]] = _TABLES["placements"]


def has_context(about: Mapping[str, Any]) -> bool:
    """From a row of the table `datasets`."""
    return Placement(about["placement"]).has_context


def judged(about: Mapping[str, Any]) -> str:
    """The term for those in the segment `all`."""
    return "all requests" if has_context(about) else "known users"


def cold(about: Mapping[str, Any]) -> str:
    """The term for those who get the fallback."""
    return "requests with no known item" if has_context(about) else "users without a history"


def explain(kind: str) -> str:
    """A kind of generator, or a method of merging."""
    return KINDS.get(kind, f"A retriever of the kind {kind}.")
