"""The log as it is on disk. A built-in one is downloaded here."""

from collections.abc import Sequence

import dagster as dg

from assets.artifacts.base import Artifact
from assets.artifacts.store import SOURCES, with_stamps
from assets.dataset import Dataset
from assets.defs.io import AssetIO, key, stored_afresh
from recs_core.progress import log
from recs_core.reading import movielens
from recs_core.reading.addresses import source_files
from recs_core.reading.sources import Location, MovieLens


class RawArtifact(Artifact):
    official: bool
    """Whether the file was verified against the checksum of a MovieLens release."""


def raw(dataset: Dataset, upstream: Sequence[dg.AssetDep]) -> dg.AssetsDefinition:
    source, test = dataset.experiment.sources.log, dataset.experiment.sources.test
    addresses = [each.address for each in (source, test) if each and each.address]

    @dg.asset(
        key=key(dataset, "raw"),
        deps=upstream,
        description="The log as it is on disk, identified by its content.",
        group_name="data",
        kinds={"file"},
        metadata={SOURCES: addresses},
        code_version=with_stamps(type(source).__name__, addresses),
    )
    @stored_afresh
    def asset(io: AssetIO) -> RawArtifact:
        origin = source.path if isinstance(source, Location) else "generated from a seed: synthetic"
        official = False
        if isinstance(source, MovieLens):
            release = movielens.fetch(source.release, log.info)
            origin, official = release.origin, release.official
            log.info("%s: using %s", dataset.name, origin)
        sizes = [file.stat().st_size for file in source_files(*addresses)]
        metadata = {"origin": origin, "files": len(sizes), "bytes": sum(sizes)}
        return RawArtifact(files=io.output, official=official, metadata=metadata)

    return asset
