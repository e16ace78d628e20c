"""Running steps through Dagster from the command line."""

from collections.abc import Sequence

import dagster as dg

from assets.dagster_assets import TRIGGER_TAG
from assets.step import Run, Step, continuing
from pipelines.definitions import EVERYTHING, bench, definitions
from pipelines.failures import Problem, failures
from pipelines.instance import open_instance, reap_killed_runs
from pipelines.project import Project


def materialize(
    project: Project, steps: Sequence[Step], stale: Sequence[Step], force: bool, known: Run
) -> tuple[list[Problem], set[Step]]:
    """Returns what went wrong, and the steps that were not materialized because of it."""
    job = definitions(project, steps).resolve_job_def(EVERYTHING)
    with open_instance(project.folder) as instance, continuing(known):
        reap_killed_runs(instance)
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
    if result.dagster_run.status == dg.DagsterRunStatus.CANCELED:
        raise KeyboardInterrupt
    done = {event.asset_key for event in result.get_asset_materialization_events()}
    problems = failures(result.all_events)
    if not result.success and not problems:
        problems = [Problem("the run failed. `recs-bench ui` shows its log.")]
    return problems, {step for step in selected if dg.AssetKey(step.path) not in done}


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
