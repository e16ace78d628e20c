"""The Dagster assets and checks of one dataset, with one factory for each kind."""

from collections.abc import Sequence

import dagster as dg

from assets.dataset import Dataset
from assets.defs import (
    advice,
    candidates,
    data,
    deltas,
    metrics,
    models,
    publishing,
    ranker,
    splits,
    timing,
    tuning,
)


def dataset_assets(
    dataset: Dataset, upstream: Sequence[dg.AssetDep] = ()
) -> list[dg.AssetsDefinition]:
    """In the order of the method, so that each asset comes after its inputs."""
    suite = dataset.suite
    assets = [data.raw(dataset, upstream), data.interactions(dataset), splits.split(dataset)]
    if suite.needs_validation:
        assets.append(splits.validation(dataset))
        assets += [tuning.tuning(dataset, name) for name in suite.validated]
        assets.append(tuning.learned_merges(dataset))
    for name in suite.generators:
        assets += [models.model(dataset, name), models.rankings(dataset, name)]
    assets += [candidates.candidates(dataset, n) for n in suite.budgets]
    assets += [metrics.metrics(dataset), deltas.deltas(dataset), data.titles(dataset)]
    assets += ranker.ranker_assets(dataset)
    assets += [metrics.repeats(dataset)] if dataset.repeats else []
    return [
        *assets,
        publishing.published(dataset),
        advice.report(dataset, "report", "published", advice.GROUP),
        timing.latency(dataset),
        *([timing.ranked_latency(dataset)] if suite.ranker else []),
        timing.throughput(dataset),
        timing.fit_time(dataset),
        timing.published(dataset),
        advice.advice(dataset),
        advice.report(dataset, "timing/report", "timing/published", timing.GROUP, timing.TAGS),
    ]
