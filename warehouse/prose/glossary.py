"""Each term, kind of retriever and metric in a sentence, for a reader new to the field."""

import tomllib
from importlib.resources import files

_TABLES = tomllib.loads(files(__package__).joinpath("glossary.toml").read_text("utf-8"))

TERMS: dict[str, str] = _TABLES["terms"]
KINDS: dict[str, str] = _TABLES["kinds"]
METRICS: dict[str, str] = _TABLES["metrics"]
SEGMENT_NAMES: dict[str, str] = _TABLES["segments"]


def explain(kind: str) -> str:
    """A kind of generator, or a method of merging."""
    return KINDS.get(kind, f"A retriever of the kind {kind}.")
