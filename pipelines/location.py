"""The code location that the UI and the daemon load."""

import os
from pathlib import Path

import dagster as dg

from pipelines.orchestration.automation import nightly_schedule, sensors
from pipelines.orchestration.definitions import definitions
from pipelines.project import Project


@dg.definitions
def defs() -> dg.Definitions:
    config, out = os.environ.get("RECS_BENCH_CONFIG"), os.environ.get("RECS_BENCH_OUT", "results")
    project = Project.open(Path(config) if config else None, Path(out))
    nightly = project.settings.nightly
    return dg.Definitions.merge(
        definitions(project, project.scheduled_datasets()),
        dg.Definitions(schedules=[nightly_schedule(nightly)], sensors=sensors(nightly)),
    )
