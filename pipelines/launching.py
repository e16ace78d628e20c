"""Running steps through Dagster from the command line."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dagster as dg

from assets.dagster_assets import DISK_FULL, TRIGGER_TAG, is_disk_full
from assets.step import Run, Step, continuing
from pipelines.definitions import EVERYTHING, bench, definitions
from pipelines.failures import Problem, failures, was_interrupted
from pipelines.instance import forget_old_runs, open_instance, reap_killed_runs
from pipelines.project import Project
from warehouse.folder import require_room


def materialize(
    project: Project, steps: Sequence[Step], stale: Sequence[Step], force: bool, known: Run
) -> tuple[list[Problem], set[Step]]:
    """Returns what went wrong, and the steps that were not materialized because of it."""
    job = definitions(project, steps).resolve_job_def(EVERYTHING)
    with _tidy_instance(project) as instance, continuing(known):
        selected = {*stale, *_out_of_date(instance, stale, known)}
        result = job.execute_in_process(
            run_config={
                "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
                "resources": {"bench": {"config": bench(project, force).model_dump()}},
            },
            instance=instance,
            asset_selection=[dg.AssetKey(step.path) for step in steps if step in selected],
            raise_on_error=False,
            tags={TRIGGER_TAG: "command"},
        )
    if was_interrupted(result.all_events):
        raise KeyboardInterrupt
    done = {event.asset_key for event in result.get_asset_materialization_events()}
    problems = failures(result.all_events)
    if not result.success and not problems:
        problems = [Problem("the run failed. `recs-bench ui` shows its log.")]
    return problems, {step for step in selected if dg.AssetKey(step.path) not in done}


@contextmanager
def _tidy_instance(project: Project) -> Iterator[dg.DagsterInstance]:
    # The pool prints a traceback if a Ctrl-C falls while it closes a connection.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
    try:
        require_room(project.folder.root)
        with open_instance(project.folder) as instance:
            reap_killed_runs(instance)
            forget_old_runs(instance)
            yield instance
    except Exception as error:
        if is_disk_full(error):
            raise OSError(DISK_FULL) from error
        raise


def _out_of_date(instance: dg.DagsterInstance, stale: Sequence[Step], known: Run) -> list[Step]:
    """Steps whose artifact is there, but whose last materialization was of another one."""
    inputs = {each for step in stale for each in step.lineage if not each.in_place} - set(stale)
    by_key = {dg.AssetKey(step.path): step for step in inputs}
    for record in instance.get_asset_records(list(by_key)) if by_key else ():
        last, step = record.asset_entry.last_materialization, by_key[record.asset_entry.asset_key]
        tags = (last and last.asset_materialization and last.asset_materialization.tags) or {}
        versions = (tags.get("dagster/code_version"), tags.get("dagster/data_version"))
        if versions == (step.version, known.key(step)):
            inputs.remove(step)
    return list(inputs)
