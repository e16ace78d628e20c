"""The nightly schedule, and the sensors that watch over it."""

import dagster as dg
import requests
from requests.adapters import HTTPAdapter, Retry

from pipelines.orchestration.definitions import EVERYTHING
from pipelines.orchestration.failures import failures, warnings
from pipelines.orchestration.instance import forget_old_runs, reap_killed_runs
from pipelines.settings import Nightly
from recs_core.errors import InputError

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
            description="Recomputes what changed, times everything, and adds to the history.",
        )
    except dg.DagsterInvalidDefinitionError:
        raise InputError(
            f"nightly.cron: {nightly.cron!r} is not a cron line, such as '0 2 * * *'."
        ) from None


def sensors(nightly: Nightly) -> list[dg.SensorDefinition]:
    def alert(context: dg.RunStatusSensorContext, event: str) -> None:
        run_id = context.dagster_run.run_id
        events = [e.dagster_event for e in context.instance.all_logs(run_id) if e.dagster_event]
        lines = [problem.message for problem in failures(events)]
        if event == "failure" and not lines:
            lines = [f"No step failed: it may have been killed. {context.dagster_event.message}"]
        lines += warnings(events)
        if nightly.webhook and lines:
            what = "failed" if event == "failure" else "has a warning"
            text = "\n".join([f"recs-bench run {run_id[:8]} {what}.", *lines])
            _post(nightly.webhook, {"text": text, "event": event, "run_id": run_id})

    @dg.run_failure_sensor(default_status=_ON, minimum_interval_seconds=15)
    def failure_alert(context: dg.RunFailureSensorContext) -> None:
        """Posts to the webhook when a run fails."""
        alert(context, "failure")

    @dg.run_status_sensor(
        run_status=dg.DagsterRunStatus.SUCCESS, default_status=_ON, minimum_interval_seconds=15
    )
    def drift_alert(context: dg.RunStatusSensorContext) -> None:
        """Posts to the webhook when a run succeeds but a check, such as that on drift, warns."""
        alert(context, "warning")

    @dg.sensor(default_status=_ON, minimum_interval_seconds=15)
    def housekeeping(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Fails runs whose process was killed, and deletes the logs of old runs."""
        reaped = reap_killed_runs(context.instance)
        forget_old_runs(context.instance)
        return dg.SkipReason(f"Found {reaped} killed runs.")

    return [failure_alert, drift_alert, housekeeping]


def _post(webhook: str, body: dict[str, str]) -> None:
    retry = Retry(3, backoff_factor=1, allowed_methods=None, status_forcelist=[429, 500, 502, 503])
    with requests.Session() as session:
        session.mount(webhook, HTTPAdapter(max_retries=retry))
        session.post(webhook, json=body, timeout=10).raise_for_status()
