"""The assets, checks and jobs. The command line, the UI and the schedule all run these."""

from collections.abc import Callable, Mapping, Sequence

import dagster as dg

from assets.artifacts.store import ArtifactStore
from assets.dataset import Dataset
from assets.defs import dataset_assets, release, timing
from assets.defs.checks import dataset_checks
from assets.defs.resource import Bench
from pipelines.orchestration.presenting import presented
from pipelines.project import Project
from recs_core.settings import require_distinct

EVERYTHING = "benchmark"
EXECUTOR = dg.in_process_executor
"""A step takes tens of milliseconds in process, and most of a second in its own."""


def definitions(
    project: Project,
    datasets: Sequence[Dataset],
    force: bool = False,
    accept: bool = False,
    upstream: Mapping[str, Sequence[dg.AssetDep]] | None = None,
) -> dg.Definitions:
    require_distinct("datasets", (dataset.name for dataset in datasets))
    assets = [
        asset
        for dataset in datasets
        for asset in presented(dataset_assets(dataset, (upstream or {}).get(dataset.name, ())))
    ]

    def select(wanted: Callable[[str], bool]) -> dg.AssetSelection:
        """By key, since the definitions may be merged with the user's own."""
        keys = (key for asset in assets for key in asset.keys)
        return dg.AssetSelection.assets(*(key for key in keys if wanted(key.path[1])))

    jobs = {
        "quality": (
            select(lambda part: part not in (timing.GROUP, release.GROUP)),
            "The deterministic results, the advice and the report.",
        ),
        "timing": (
            select(lambda part: part in (timing.GROUP, "advice", "report")),
            "Latency, throughput and fit time on this machine, and then the advice and the report.",
        ),
        EVERYTHING: (
            select(lambda _: True),
            "Quality, timing and any release. What is unchanged is reused.",
        ),
    }
    bench = Bench(
        force=force,
        accept=accept,
        out=str(project.folder.root),
        artifacts=project.store,
        scheduler=project.settings.scheduler,
        graph=ArtifactStore.of(project.store, assets),
    )
    return dg.Definitions(
        assets=assets,
        asset_checks=[check for dataset in datasets for check in dataset_checks(dataset)],
        jobs=[
            dg.define_asset_job(name, s, description=text, executor_def=EXECUTOR)
            for name, (s, text) in jobs.items()
        ],
        resources={"bench": bench},
    )


def store_of(defs: dg.Definitions) -> ArtifactStore:
    bench: Bench = (defs.resources or {})["bench"]
    return bench.store
