"""The Dagster assets and checks of one dataset."""

from collections.abc import Sequence

import dagster as dg

from assets.dataset import Dataset
from assets.defs import advice, live, publishing, raw, release, stages, timing


def dataset_assets(
    dataset: Dataset, upstream: Sequence[dg.AssetDep] = ()
) -> list[dg.AssetsDefinition]:
    """In the order of the method, so that each asset comes after its inputs."""
    return [
        raw.raw(dataset, upstream),
        *(stages.stage_asset(dataset, stage) for stage in dataset.method.stages()),
        publishing.published(dataset),
        *timing.timing_assets(dataset),
        *live.live_assets(dataset),
        advice.advice(dataset),
        advice.report(dataset),
        *release.release_assets(dataset),
    ]
