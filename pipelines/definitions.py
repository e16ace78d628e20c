"""The assets and jobs. The command line, the UI and the schedule all run these."""

from collections.abc import Sequence

import dagster as dg

from assets.dagster_assets import Bench, as_asset
from assets.step import Step
from assets.steps import timing
from pipelines.project import Project

EVERYTHING = "benchmark"


def bench(project: Project, force: bool = False) -> Bench:
    out, scheduler = str(project.folder.root), project.settings.scheduler
    return Bench(force=force, out=out, artifacts=project.store, scheduler=scheduler)


def definitions(project: Project, steps: Sequence[Step]) -> dg.Definitions:
    timed = dg.AssetSelection.groups(timing.GROUP)
    jobs = {
        "quality": (dg.AssetSelection.all() - timed, "The deterministic results and the report."),
        "timing": (timed, "Latency, throughput and fit time on this machine."),
        EVERYTHING: (dg.AssetSelection.all(), "Quality, then timing. What is unchanged is reused."),
    }
    return dg.Definitions(
        assets=[as_asset(step) for step in steps],
        jobs=[dg.define_asset_job(name, s, description=text) for name, (s, text) in jobs.items()],
        resources={"bench": bench(project)},
        # A step takes tens of milliseconds in process, and most of a second in its own.
        executor=dg.in_process_executor,
    )
