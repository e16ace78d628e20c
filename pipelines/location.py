"""The code location that the UI and the daemon load."""

import os
from pathlib import Path

import dagster as dg

from assets.graph import steps_of
from pipelines.automation import nightly_schedule, sensors
from pipelines.definitions import definitions
from pipelines.project import Project


@dg.definitions
def defs() -> dg.Definitions:
    config, out = os.environ.get("RECS_BENCH_CONFIG"), os.environ.get("RECS_BENCH_OUT", "results")
    project = Project.open(Path(config) if config else None, Path(out))
    datasets = (project.dataset(name, flags) for name, flags in project.standing().items())
    nightly = project.settings.nightly
    return dg.Definitions.merge(
        definitions(project, [step for dataset in datasets for step in steps_of(dataset)]),
        dg.Definitions(schedules=[nightly_schedule(nightly)], sensors=sensors(nightly)),
    )
