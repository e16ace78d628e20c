"""What went wrong in a run, in the words that its steps used."""

from collections.abc import Iterable
from typing import NamedTuple

import dagster as dg

from assets.defs.io import ALERTS
from recs_core.errors import InputError


class Problem(NamedTuple):
    message: str
    bad_input: bool = False


def failures(events: Iterable[dg.DagsterEvent]) -> list[Problem]:
    problems = []
    for event in events:
        if (check := _failed_check(event)) and check.severity == dg.AssetCheckSeverity.ERROR:
            problems.append(Problem(str(check.description)))
        elif event.is_step_failure:
            data = event.step_failure_data
            if plain := data.user_failure_data:
                flag = plain.metadata.get("bad_input")
                problems.append(Problem(str(plain.description), bool(flag and flag.value)))
            elif (error := data.error) and error.cls_name != "DagsterAssetCheckFailedError":
                problems.append(
                    Problem(f"{event.step_key}: {(error.cause or error).message.strip()}")
                )
        elif event.is_resource_init_failure and (error := event.engine_event_data.error):
            message = error.message.strip().partition(": ")[2]
            problems.append(Problem(message, error.cls_name == InputError.__name__))
    return list(dict.fromkeys(problems))


def was_interrupted(events: Iterable[dg.DagsterEvent]) -> bool:
    """Dagster records a Ctrl-C as a failure like any other."""
    errors = (getattr(event.event_specific_data, "error", None) for event in events)
    return any(e and e.cls_name == dg.DagsterExecutionInterruptedError.__name__ for e in errors)


def warnings(events: Iterable[dg.DagsterEvent]) -> list[str]:
    """The summaries of the failed checks that block nothing, but call for an alert."""
    failed = filter(None, map(_failed_check, events))
    return [str(check.description) for check in failed if check.metadata[ALERTS].value]


def _failed_check(event: dg.DagsterEvent) -> dg.AssetCheckEvaluation | None:
    is_check = event.event_type == dg.DagsterEventType.ASSET_CHECK_EVALUATION
    return check if is_check and not (check := event.asset_check_evaluation_data).passed else None
