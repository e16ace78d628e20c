"""The assets, checks and jobs. The command line, the UI and the schedule all run these."""

from collections.abc import Sequence

import dagster as dg

from assets.artifacts.store import ArtifactStore
from assets.dataset import Dataset
from assets.defs import dataset_assets, timing
from assets.defs.checks import dataset_checks
from assets.defs.resource import Bench
from pipelines.project import Project
from recs_core.settings import require_distinct

EVERYTHING = "benchmark"


def definitions(
    project: Project, datasets: Sequence[Dataset], force: bool = False
) -> dg.Definitions:
    require_distinct("datasets", (dataset.name for dataset in datasets))
    assets = [asset for dataset in datasets for asset in dataset_assets(dataset)]
    timed = dg.AssetSelection.groups(timing.GROUP)
    jobs = {
        "quality": (dg.AssetSelection.all() - timed, "The deterministic results and the report."),
        "timing": (timed, "Latency, throughput and fit time on this machine."),
        EVERYTHING: (dg.AssetSelection.all(), "Quality, then timing. What is unchanged is reused."),
    }
    bench = Bench(
        force=force,
        out=str(project.folder.root),
        artifacts=project.store,
        scheduler=project.settings.scheduler,
        graph=ArtifactStore.of(project.store, assets),
    )
    return dg.Definitions(
        assets=assets,
        asset_checks=[check for dataset in datasets for check in dataset_checks(dataset)],
        jobs=[dg.define_asset_job(name, s, description=text) for name, (s, text) in jobs.items()],
        resources={"bench": bench},
        # A step takes tens of milliseconds in process, and most of a second in its own.
        executor=dg.in_process_executor,
    )


def store_of(defs: dg.Definitions) -> ArtifactStore:
    bench: Bench = (defs.resources or {})["bench"]
    return bench.store
