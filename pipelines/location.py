"""The code location that the UI and the daemon load."""

import os
from pathlib import Path

import dagster as dg

from pipelines.orchestration.automation import nightly_schedule, sensors
from pipelines.orchestration.definitions import EXECUTOR, definitions
from pipelines.project import Project
from recs_core.errors import InputError
from warehouse.prose.plain_text import escape_markdown
from warehouse.storage.folder import Folder
from warehouse.storage.publications import published_names

SHOWN_DATASETS = "RECS_BENCH_SHOWN_DATASETS"
"""Those whose addresses `recs-bench ui` has printed."""


@dg.definitions
def defs() -> dg.Definitions:
    config = os.environ.get("RECS_BENCH_CONFIG")
    out = os.environ.get("RECS_BENCH_OUT", "results")
    start = Path(os.environ.get("RECS_BENCH_STARTED_IN", ""))
    try:
        return all_definitions(Project.open(Path(config) if config else None, Path(out), start))
    except InputError as error:
        datasets = {
            *os.environ.get(SHOWN_DATASETS, "").split(),
            *published_names(Folder(Path(out))),
        }
        return _showing(f"The settings cannot be used, so nothing runs. {error}", sorted(datasets))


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


def _showing(message: str, datasets: list[str]) -> dg.Definitions:
    """A location that fails to load shows as an empty graph, so assets carry the message: one of
    its own, and each dataset's `advice`, whose page a reader may have open."""

    def carrier(*key: str) -> dg.AssetsDefinition:
        @dg.asset(
            key=key,
            description=escape_markdown(message),
            group_name="mend_the_settings",
            code_version="unusable settings",
        )
        def asset() -> None:
            raise dg.Failure(message)

        return asset

    advice = (carrier(name, "advice") for name in datasets)
    return dg.Definitions(assets=[carrier("settings_error"), *advice])
