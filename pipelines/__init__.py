"""The entry points: settings, Dagster definitions and the command line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipelines.embedding import definitions

__all__ = ["definitions"]


def __getattr__(name: str) -> Any:
    """On first use, so that the command line can start without Dagster."""
    if name in __all__:
        return getattr(import_module("pipelines.embedding"), name)
    raise AttributeError(f"module 'pipelines' has no attribute {name!r}")
