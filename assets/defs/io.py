"""How an asset's body reads its inputs from the store, and how its result gets there."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import dagster as dg

from assets.artifacts.base import Artifact, Offenders
from assets.artifacts.storage import ArtifactFiles, claim
from assets.artifacts.store import Kind
from assets.artifacts.values import StoredInputs
from assets.dataset import Dataset
from assets.defs.failures import plain_failures
from assets.defs.resource import TRIGGER_TAG, Bench
from recs_core.errors import InputError
from recs_core.progress import log
from warehouse.prose.grids import markdown
from warehouse.prose.plain_text import escape_markdown

ALERTS = "alerts"
"""The metadata of a check that says whether its failure goes to the webhook."""


def key(dataset: Dataset, name: str) -> dg.AssetKey:
    return dg.AssetKey([dataset.name, *name.split("/")])


def keys(dataset: Dataset, *names: str) -> list[dg.AssetKey]:
    return [key(dataset, name) for name in names]


@dataclass(frozen=True)
class AssetIO:
    """One asset's view of a run."""

    key: dg.AssetKey
    bench: Bench
    context: dg.AssetExecutionContext
    force: bool

    @cached_property
    def output(self) -> ArtifactFiles:
        claim(address := self.bench.store.address(self.key), self.bench.owner)
        return ArtifactFiles(address)

    def input(self, name: str, kind: type[Kind]) -> Kind:
        parent = dg.AssetKey([self.key.path[0], *name.split("/")])
        store = self.bench.store
        assert parent in store.parents(self.key), f"{name} is not among the asset's `deps`"
        return store.load(parent, kind)

    @cached_property
    def inputs(self) -> StoredInputs:
        return self.bench.store.inputs(self.bench.store.parents(self.key))

    @cached_property
    def upstream(self) -> StoredInputs:
        """Its inputs, and theirs, and so on. Its version depends on all of these."""
        return self.bench.store.inputs(self.bench.store.ancestors(self.key))

    @property
    def run(self) -> dg.DagsterRun:
        return self.context.run

    @property
    def trigger(self) -> str:
        tags = self.run.tags
        return "schedule" if "dagster/schedule_name" in tags else tags.get(TRIGGER_TAG, "ui")


Body: TypeAlias = Callable[[AssetIO], Artifact]
Results: TypeAlias = Iterator[dg.MaterializeResult[None]]


def stored(body: Body) -> Callable[..., Results]:
    """For use under `@dg.asset`. The body runs only if its artifact is not in the store."""
    return _compute_function(body, reuse=True)


def stored_afresh(body: Body) -> Callable[..., Results]:
    """For an asset that downloads, measures or publishes: its body runs whenever it is selected."""
    return _compute_function(body, reuse=False)


def _compute_function(body: Body, reuse: bool) -> Callable[..., Results]:
    def compute(context: dg.AssetExecutionContext, bench: Bench) -> Results:
        key, store = context.asset_key, bench.store
        with plain_failures(key.path[0]):
            _refuse_config(key, context.op_execution_context.op_config)
            store.require(*store.parents(key))
            io = AssetIO(key, bench, context, bench.force)
            if reuse:
                store.data_version(key)  # it notes the state of any files before they are read
            artifact = found = store.find(key) if reuse and not io.force else None
            if artifact is None:
                started = time.perf_counter()
                artifact = body(io)
                artifact.metadata["seconds"] = seconds = round(time.perf_counter() - started, 3)
                store.commit(key, artifact)
                log.info("%s (%.1f s)", key.to_user_string(), seconds, extra={"built": True})
            else:
                for each in (artifact.files.address, *artifact.fold_addresses()):
                    claim(each, bench.owner)
        listed = "\n".join(f"- {escape_markdown(str(note))}" for note in artifact.notes)
        notes = {"notes.md": listed} if listed else {}
        address = dg.MetadataValue.path(artifact.files.address)
        results = [
            check_result(key, name, artifact.checks[name])
            if name in artifact.checks
            else _not_run(name)
            for name in (spec.name for spec in context.assets_def.check_specs)
        ]
        yield dg.MaterializeResult(
            metadata=_shown(artifact.metadata | notes)
            | {"artifact": address, "reused": found is not None},
            data_version=dg.DataVersion(store.data_version(key)),
            check_results=results,
        )

    return compute


def _refuse_config(key: dg.AssetKey, config: object) -> None:
    """An asset's address follows from the settings, so nothing else may change what it does."""
    if config:
        is_generator = key.path[1] in ("models", "tuning", "rankings")
        where = f", under [generators.{key.path[-1]}]" if is_generator else ""
        raise InputError(
            f"the launchpad cannot set {config} for {key.to_user_string()}. Settings belong in "
            f"benchmark.toml{where}. To recompute, set `force` under resources.bench.config."
        )


def _shown(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """An artifact's metadata is JSON, so a name says what should be Markdown or a schema."""
    shown = {}
    for name, value in metadata.items():
        if name == "dagster/column_schema":
            shown[name] = dg.TableSchema.from_name_type_dict(value)
        elif name.endswith(".md"):
            shown[name.removesuffix(".md")] = dg.MetadataValue.md(value)
        elif value is not None:
            shown[name] = value
    return shown


def blocking_checks(asset: dg.AssetKey, checks: Mapping[str, str]) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(name, asset=asset, description=description, blocking=True)
        for name, description in checks.items()
    ]


def _not_run(check: str) -> dg.AssetCheckResult:
    """Dagster needs a result for every check, and has none that says it was skipped."""
    return dg.AssetCheckResult(
        check_name=check,
        passed=False,
        description="Not run, since there was nothing to check.",
        metadata={ALERTS: False},
        severity=dg.AssetCheckSeverity.WARN,
    )


def check_result(asset: dg.AssetKey, check: str, offenders: Offenders) -> dg.AssetCheckResult:
    metadata: dict[str, Any] = {"offenders": offenders.count, ALERTS: offenders.alerts}
    summary = None
    if offenders.count:
        metadata["first_offenders"] = dg.MetadataValue.md(markdown(offenders.grid))
        summary = offenders.describe(asset.to_user_string(), check)
        if offenders.only_warn:  # any other is shown as the run's error
            log.warning("%s", summary)
    return dg.AssetCheckResult(
        check_name=check,
        passed=not offenders.count,
        description=summary,
        metadata=metadata,
        severity=dg.AssetCheckSeverity.WARN if offenders.only_warn else dg.AssetCheckSeverity.ERROR,
    )
