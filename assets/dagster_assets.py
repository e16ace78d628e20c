"""Steps as Dagster assets, and the resource that holds a run together."""

import errno
import json
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import dagster as dg
import duckdb
import psutil
from pydantic import Field, PrivateAttr

from assets.cluster import on_cluster
from assets.codecs import get_split
from assets.movielens import DownloadError
from assets.step import Check, Run, Step, start_run
from assets.steps import timing
from assets.steps.publishing import IntegrityError
from assets.store import Artifact
from recs_core.errors import InputError
from recs_core.kernels import on_compile
from recs_core.progress import log
from warehouse.folder import Folder, locked
from warehouse.grids import markdown

PROCESS_TAG = "recs-bench/process"
TRIGGER_TAG = "recs-bench/trigger"
DISK_FULL = "the disk is full. The warehouse is as it was: make room, and run again."
_MENDABLE = (InputError, DownloadError, IntegrityError, OSError, duckdb.IOException)
_SHOWN_OFFENDERS = 50


class Bench(dg.ConfigurableResource["Bench"]):
    """Holds the output folder's lock, so that nothing else of ours runs, times or prunes."""

    force: bool = Field(default=False, description="Recompute the selected assets regardless.")
    out: str
    artifacts: str
    scheduler: str | None = None

    _run: Run = PrivateAttr()

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        assert context.run and context.instance
        tags, run_id = context.run.tags, context.run.run_id
        process = [run_id, socket.gethostname(), os.getpid(), psutil.Process().create_time()]
        context.instance.add_run_tags(run_id, {PROCESS_TAG: json.dumps(process)})
        trigger = "schedule" if "dagster/schedule_name" in tags else tags.get(TRIGGER_TAG, "ui")
        self._run = start_run(Folder(Path(self.out)), self.artifacts, run_id, trigger)
        with ExitStack() as stack:
            stack.enter_context(locked(self._run.folder))
            stack.enter_context(
                on_compile(lambda: log.info("Compiling kernels; this happens once."))
            )
            stack.callback(get_split.cache_clear)
            if self.scheduler:
                stack.enter_context(on_cluster(self.scheduler))
            yield self


def as_asset(step: Step) -> dg.AssetsDefinition:
    key = dg.AssetKey(step.path)
    # An edge that a longer path implies adds no order, and would tangle the graph in the UI.
    implied = {earlier for each in step.inputs for earlier in each.lineage[:-1]}

    @dg.asset(
        key=key,
        description=step.description,
        deps=[dg.AssetKey(each.path) for each in step.inputs if each not in implied],
        group_name=step.group,
        kinds=set(step.kinds),
        tags={"machine_specific": "true"} if step.group == timing.GROUP else {},
        code_version=step.version,
        check_specs=[
            dg.AssetCheckSpec(c.name, asset=key, description=c.description, blocking=c.blocking)
            for c in step.checks
        ],
    )
    def materialize(bench: Bench) -> Iterator[dg.MaterializeResult[None]]:
        run = bench._run
        with _plain_failures(step.dataset):
            found = None if bench.force or step.in_place else run.find(step)
            artifact = found or run.build(step)
            result: dg.MaterializeResult[None] = dg.MaterializeResult(
                metadata=_metadata(artifact) | {"reused": found is not None},
                data_version=dg.DataVersion(run.key(step)),
                check_results=[_evaluate(check, step, run, artifact) for check in step.checks],
            )
        yield result

    return materialize


@contextmanager
def _plain_failures(subject: str) -> Iterator[None]:
    """Turn what a user can mend into a failure whose description says it all."""
    try:
        yield
    except Exception as error:
        if isinstance(error.__cause__, dg.DagsterExecutionInterruptedError):
            raise error.__cause__ from None  # DuckDB wraps a Ctrl-C in an error of its own
        if not (isinstance(error, _MENDABLE) or is_disk_full(error)):
            raise
        message = DISK_FULL if is_disk_full(error) else f"{subject}: {error}"
        raise dg.Failure(message, {"bad_input": isinstance(error, InputError)}) from error


def is_disk_full(error: Exception) -> bool:
    """DuckDB and SQLite say so only in words."""
    return any(words in str(error) for words in (os.strerror(errno.ENOSPC), "disk is full"))


def _metadata(artifact: Artifact) -> dict[str, Any]:
    shown: Mapping[str, Any] = artifact.facts["shown"]
    metadata: dict[str, Any] = {
        name.removesuffix("_markdown"): dg.MetadataValue.md(v) if name.endswith("_markdown") else v
        for name, v in shown.items()
        if v is not None
    }
    if columns := artifact.facts.get("columns"):
        metadata["dagster/column_schema"] = dg.TableSchema.from_name_type_dict(columns)
    return metadata | {"artifact": dg.MetadataValue.path(artifact.address)}


def _evaluate(check: Check, step: Step, run: Run, artifact: Artifact) -> dg.AssetCheckResult:
    found = check.offenders(run, artifact)
    metadata: dict[str, Any] = {"offenders": len(found)}
    summary = None
    if len(found):
        rows = [
            [f"{value:.4f}" if isinstance(value, float) else str(value) for value in row]
            for row in found.head(_SHOWN_OFFENDERS).iter_rows()
        ]
        metadata["first_offenders"] = dg.MetadataValue.md(markdown([found.columns, *rows]))
        first = ", ".join(map(" ".join, zip(found.columns, rows[0], strict=True)))
        summary = (
            f"{'/'.join(step.path)} fails {check.name} in {len(found):,} rows, such as {first}."
        )
        log.warning("%s", summary)
    return dg.AssetCheckResult(
        check_name=check.name,
        passed=found.is_empty(),
        description=summary,
        metadata=metadata,
        severity=dg.AssetCheckSeverity.ERROR if check.blocking else dg.AssetCheckSeverity.WARN,
    )
