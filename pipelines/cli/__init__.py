"""The `recs-bench` command."""

from pipelines.cli.commands import main

__all__ = ["main"]
