"""Our definitions, for a team that has a Dagster of its own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dagster as dg

from pipelines.orchestration.automation import nightly_schedule
from pipelines.orchestration.definitions import definitions as build
from pipelines.project import Project
from recs_core.errors import unknown


def definitions(
    config: str | Path, out: str | Path | None = None, upstream: Mapping[str, Any] | None = None
) -> dg.Definitions:
    """The assets, checks, jobs and schedule for a settings file, for `dg.Definitions.merge`.

    `out` is the folder for results; by default, `results` beside the settings. `upstream` gives a
    dataset the asset, or the list of assets, that writes its log. Our sensors are left out, since
    they look after every run of an instance.
    """
    project = Project.open(Path(config), Path(out or Path(config).parent / "results"))
    datasets = project.scheduled_datasets()
    deps = {}
    for name, given in (upstream or {}).items():
        if name not in (names := [dataset.name for dataset in datasets]):
            raise unknown("dataset in `upstream`:", name, names)
        deps[name] = [dg.AssetDep(each) for each in (given if type(given) is list else [given])]
    schedule = dg.Definitions(schedules=[nightly_schedule(project.settings.nightly)])
    return dg.Definitions.merge(build(project, datasets, upstream=deps), schedule)
