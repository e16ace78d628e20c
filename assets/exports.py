"""Published results, opened for an export or a release."""

from functools import cache, partial
from typing import Any

from assets.artifacts.base import Artifact
from assets.artifacts.values import value_of
from recs_core.errors import InputError
from recs_core.experiment.benchmarked import Benchmarked
from warehouse.prose.advice import read_advice
from warehouse.storage.folder import Folder
from warehouse.storage.publications import Publication


def published_value(publication: Publication, name: str) -> Any:
    """The value of the stage behind a key of `Publication.artifacts`."""
    if artifact := Artifact.find(publication.artifacts[name]):
        return value_of(artifact)
    dataset = publication.dataset
    raise InputError(f"{dataset}/{name} is lost. `recs-bench run --dataset {dataset}` mends it.")


def benchmarked(folder: Folder, publication: Publication) -> Benchmarked:
    advice = read_advice(folder, publication.dataset)
    return Benchmarked(
        cache(partial(published_value, publication)),
        has_ranker=bool(publication.top_files),
        advised={cell["budget"]: cell["retriever"] for cell in advice.cells},
        why_no_advice=" ".join(map(str, advice.gaps())),
        has_rules="rules/items" in publication.artifacts,
        unavailable=publication.unavailable,
    )
