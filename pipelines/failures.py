"""What went wrong in a run, in the words that its steps used."""

from collections.abc import Iterable
from typing import NamedTuple

import dagster as dg


class Problem(NamedTuple):
    message: str
    bad_input: bool = False


def failures(events: Iterable[dg.DagsterEvent]) -> list[Problem]:
    problems = []
    for event in events:
        if event.is_step_failure:
            data = event.step_failure_data
            if plain := data.user_failure_data:
                flag = plain.metadata.get("bad_input")
                problems.append(Problem(str(plain.description), bool(flag and flag.value)))
            elif error := data.error:
                problems.append(
                    Problem(f"{event.step_key}: {(error.cause or error).message.strip()}")
                )
        elif event.is_resource_init_failure and (error := event.engine_event_data.error):
            cause = error.cause or error
            problems.append(
                Problem(cause.message.strip().partition(": ")[2], cause.cls_name == "Failure")
            )
    return list(dict.fromkeys(problems))


def warnings(events: Iterable[dg.DagsterEvent]) -> list[str]:
    """The summaries of failed checks."""
    checks = (
        event.asset_check_evaluation_data
        for event in events
        if event.event_type == dg.DagsterEventType.ASSET_CHECK_EVALUATION
    )
    return [str(check.description) for check in checks if not check.passed]
