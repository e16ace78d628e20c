"""`recs-bench run`: find what is stale, and have Dagster materialize it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import dagster as dg

from assets.artifacts.base import Artifact
from assets.artifacts.values import value_of
from assets.dataset import Dataset
from assets.defs import release, timing
from assets.defs.failures import DISK_FULL, is_disk_full
from assets.defs.io import key
from assets.defs.resource import TRIGGER_TAG
from pipelines.orchestration.definitions import EVERYTHING, definitions, store_of
from pipelines.orchestration.failures import Problem, failures, was_interrupted
from pipelines.orchestration.instance import forget_old_runs, open_instance, reap_killed_runs
from pipelines.orchestration.staleness import stale_assets, unrecorded_inputs
from pipelines.project import Flags, Project
from recs_core.progress import log
from recs_core.reading.queries.snapshot import one_snapshot
from recs_core.reading.sources import Location
from recs_core.serving.releases.versions import Version
from recs_core.settings import require_distinct
from warehouse.storage import publications
from warehouse.storage.folder import Folder, locked, require_room


class Finished(NamedTuple):
    published: dict[str, list[str]]
    """The datasets that are now up to date, each with notes on how its files were read."""
    problems: list[str]
    bad_input: bool
    """Whether bad input explains every problem."""


@one_snapshot()
def run(
    project: Project,
    requests: Mapping[str, Flags],
    force: bool,
    timed: bool,
    releases: bool = True,
    accept: bool = False,
) -> Finished:
    if new := requests.keys() - (known := project.scheduled()):  # the UI will have them all
        require_distinct("datasets", [*known, *new])
    datasets = project.datasets(requests)
    defs = definitions(project, datasets, force, accept)
    folder = project.folder
    store = store_of(defs)
    for each in datasets:
        if releases and each.flags and each.release:
            log.warning("%s", release.why_not_released(each))
            releases = False
    optional = {timing.GROUP: timed, release.GROUP: releases}
    wanted = [each for each in store.specs if optional.get(each.path[1], True)]
    with locked(folder):
        stale = wanted if force else stale_assets(wanted, datasets, store, folder)
        if not stale:
            log.info("Nothing has changed, so nothing is recomputed.")
        problems, failed = _materialize(defs, stale, folder) if stale else ([], set())
        done = [each for each in datasets if key(each, "published") not in failed]
        project.remember({each.name: requests[each.name] for each in done})
        published = {each.name: _reading_notes(folder, each) for each in done}
    return Finished(published, [p.message for p in problems], all(p.bad_input for p in problems))


def show_in_service(folder: Folder, version: Version, to: str) -> None:
    """Tell the UI of a swap that no run has made."""
    asset = dg.AssetKey([version.dataset, release.GROUP, "current"])
    facts = {name: fact for name, fact in version.facts().items() if fact is not None}
    with locked(folder), _tidy_instance(folder) as instance:
        event = dg.AssetMaterialization(asset, "Put back by a rollback.", facts | {"to": to})
        instance.report_runless_asset_event(event)


def _materialize(
    defs: dg.Definitions, stale: Sequence[dg.AssetKey], folder: Folder
) -> tuple[list[Problem], set[dg.AssetKey]]:
    """Returns what went wrong, and the assets that were not materialized because of it."""
    with _tidy_instance(folder) as instance:
        selected = [*stale, *unrecorded_inputs(stale, store_of(defs), instance)]
        result = defs.resolve_job_def(EVERYTHING).execute_in_process(
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            instance=instance,
            asset_selection=selected,
            raise_on_error=False,
            tags={TRIGGER_TAG: "command"},
        )
    if was_interrupted(result.all_events):
        raise KeyboardInterrupt
    done = {event.asset_key for event in result.get_asset_materialization_events()}
    problems = failures(result.all_events)
    if not result.success and not problems:
        problems = [Problem("the run failed. `recs-bench ui` shows its log.")]
    return problems, set(selected) - done


@contextmanager
def _tidy_instance(folder: Folder) -> Iterator[dg.DagsterInstance]:
    # The pool prints a traceback if a Ctrl-C falls while it closes a connection.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
    try:
        require_room(folder.root)
        with open_instance(folder) as instance:
            reap_killed_runs(instance, folder)
            forget_old_runs(instance)
            yield instance
    except Exception as error:
        if is_disk_full(error):
            raise OSError(DISK_FULL) from error
        raise


def _reading_notes(folder: Folder, dataset: Dataset) -> list[str]:
    address = publications.require(folder, dataset.name).artifacts["interactions"]
    if not (artifact := Artifact.open(address)):
        return []
    loaded = value_of(artifact)
    is_own = isinstance(dataset.experiment.sources.log, Location)
    return [loaded.columns, *loaded.layout, loaded.found] if is_own else [loaded.found]
