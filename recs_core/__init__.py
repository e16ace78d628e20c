"""The science of recs-bench: splits, generators, merges, metrics and statistics.

These names are the public Python API. They load on first use, so that the command line can start
without Numba.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recs_core.data.interactions import Interactions
    from recs_core.errors import InputError
    from recs_core.experiment.benchmark import Results, benchmark
    from recs_core.retriever.fitted import Retriever
    from recs_core.retriever.single_request import Candidates
    from recs_core.serving.exports.format import load, save
    from recs_core.serving.service.app import http_app

if threads := os.environ.get("NUMBA_NUM_THREADS"):  # Polars reads its own limit when it loads
    os.environ.setdefault("POLARS_MAX_THREADS", threads)

__all__ = [
    "Candidates",
    "InputError",
    "Interactions",
    "Results",
    "Retriever",
    "benchmark",
    "http_app",
    "load",
    "save",
]

_MODULES = {
    "errors": ["InputError"],
    "data.interactions": ["Interactions"],
    "retriever.fitted": ["Retriever"],
    "retriever.single_request": ["Candidates"],
    "serving.exports.format": ["load", "save"],
    "serving.service.app": ["http_app"],
    "experiment.benchmark": ["Results", "benchmark"],
}


def __getattr__(name: str) -> Any:
    for module in (module for module, names in _MODULES.items() if name in names):
        return getattr(import_module(f"recs_core.{module}"), name)
    raise AttributeError(f"module 'recs_core' has no attribute {name!r}")
