"""The nightly schedule, and the sensors that watch over it."""

import dagster as dg

from pipelines.orchestration import alerts
from pipelines.orchestration.definitions import EVERYTHING
from pipelines.orchestration.failures import failures, warnings
from pipelines.orchestration.instance import forget_old_runs, reap_killed_runs
from pipelines.settings import Nightly
from recs_core.errors import InputError
from warehouse.storage.folder import Folder

_ON = dg.DefaultSensorStatus.RUNNING


def nightly_schedule(nightly: Nightly) -> dg.ScheduleDefinition:
    status = dg.DefaultScheduleStatus
    try:
        return dg.ScheduleDefinition(
            name="nightly",
            job_name=EVERYTHING,
            cron_schedule=nightly.cron,
            execution_timezone=nightly.timezone,
            default_status=status.RUNNING if nightly.enabled else status.STOPPED,
            # Once the switch in the UI has been used, Dagster ignores the default status.
            should_execute=lambda _: nightly.enabled,
            tags={"dagster/max_runtime": str(round(3600 * nightly.max_hours))},
            description="Recomputes what changed, times everything, and adds to the history.",
        )
    except dg.DagsterInvalidDefinitionError:
        raise InputError(
            f"nightly.cron: {nightly.cron!r} is not a cron line, such as '0 2 * * *'."
        ) from None


def sensors(nightly: Nightly, folder: Folder) -> list[dg.SensorDefinition]:
    def alert(context: dg.RunStatusSensorContext, event: str) -> None:
        run_id = context.dagster_run.run_id
        events = [e.dagster_event for e in context.instance.all_logs(run_id) if e.dagster_event]
        lines = [problem.message for problem in failures(events)]
        if event == "failure" and not lines:
            lines = [f"No step failed: it may have been killed. {context.dagster_event.message}"]
        lines += warnings(events)
        if nightly.webhook and lines:
            what = "failed" if event == "failure" else "has a warning"
            alerts.queue(folder, event, run_id, [f"recs-bench run {run_id[:8]} {what}.", *lines])

    @dg.run_failure_sensor(default_status=_ON, minimum_interval_seconds=15)
    def failure_alert(context: dg.RunFailureSensorContext) -> None:
        """Raises an alert when a run fails."""
        alert(context, "failure")

    @dg.run_status_sensor(
        run_status=dg.DagsterRunStatus.SUCCESS, default_status=_ON, minimum_interval_seconds=15
    )
    def drift_alert(context: dg.RunStatusSensorContext) -> None:
        """Raises an alert when a run succeeds but a check, such as that on drift, warns."""
        alert(context, "warning")

    @dg.sensor(default_status=_ON, minimum_interval_seconds=15)
    def housekeeping(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Sends alerts, fails runs whose process was killed, and deletes the logs of old runs."""
        for problem in alerts.deliver(folder, nightly.webhook):
            context.log.warning(problem)
        reaped = reap_killed_runs(context.instance, folder)
        forget_old_runs(context.instance)
        return dg.SkipReason(f"Found {reaped} killed runs.")

    return [failure_alert, drift_alert, housekeeping]
