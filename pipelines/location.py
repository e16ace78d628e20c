"""The code location that the UI and the daemon load."""

import os
from pathlib import Path

import dagster as dg

from pipelines.orchestration.automation import nightly_schedule, sensors
from pipelines.orchestration.definitions import EXECUTOR, definitions
from pipelines.project import Project
from recs_core.errors import InputError
from warehouse.prose.plain_text import escape_markdown


@dg.definitions
def defs() -> dg.Definitions:
    config = os.environ.get("RECS_BENCH_CONFIG")
    out = os.environ.get("RECS_BENCH_OUT", "results")
    start = Path(os.environ.get("RECS_BENCH_STARTED_IN", ""))
    try:
        return all_definitions(Project.open(Path(config) if config else None, Path(out), start))
    except InputError as error:
        return _showing(f"The settings cannot be used, so nothing runs. {error}")


def all_definitions(project: Project) -> dg.Definitions:
    nightly, folder = project.settings.nightly, project.folder
    return dg.Definitions.merge(
        definitions(project, project.scheduled_datasets()),
        dg.Definitions(
            schedules=[nightly_schedule(nightly)],
            sensors=sensors(nightly, folder),
            executor=EXECUTOR,
        ),
    )


def _showing(message: str) -> dg.Definitions:
    """A location that fails to load shows as an empty graph, so one asset carries the message."""

    @dg.asset(description=escape_markdown(message), group_name="mend_the_settings")
    def settings_error() -> None:
        raise dg.Failure(message)

    return dg.Definitions(assets=[settings_error])
