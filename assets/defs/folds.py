"""Assets whose work is done once for each fold of a backtest, under one key.

A fold's artifact is addressed by that fold's rows, and not by the whole log. So when the log grows,
a fold that it leaves as it was is found again, whatever its number has become.
"""

from collections.abc import Callable, Iterable, Sequence
from time import perf_counter
from typing import Any, TypeAlias

from assets.artifacts.base import Artifact
from assets.artifacts.storage import ArtifactFiles, claim
from assets.defs.io import AssetIO, Body, FoldInputs
from recs_core.numerics.parallel import distribute
from recs_core.progress import log

FoldBody: TypeAlias = Callable[[FoldInputs, ArtifactFiles], Artifact]


def by_fold(
    *,
    pool: Callable[[AssetIO, list[Artifact]], Artifact] | None = None,
    sources: Callable[[FoldInputs], Iterable[str]] = lambda _: (),
    fan_out: bool = False,
) -> Callable[[FoldBody], Body]:
    """For use under `@stored`. The body gets one fold's inputs, and the files to write to.

    `pool` makes the asset's own artifact from the folds'. `sources` names the outside files that a
    fold reads. With `fan_out`, new folds are computed side by side on any cluster.
    """

    def decorate(body: FoldBody) -> Body:
        def timed(_: None, job: tuple[FoldInputs, str]) -> tuple[Artifact, float]:
            started = perf_counter()
            return body(job[0], ArtifactFiles(job[1])), perf_counter() - started

        def each_fold(io: AssetIO) -> Artifact:
            store = io.bench.store
            if not any(store.load(parent, Artifact).folds for parent in store.parents(io.key)):
                return body(io.folds[0], io.output)
            addresses = [
                store.address(io.key, store.version_from(io.key, *_identity(io, fold, sources)))
                for fold in io.folds
            ]
            jobs = [job for job in zip(io.folds, addresses, strict=True) if is_new(io, job[1])]
            if fan_out and len(jobs) > 1:
                made = distribute(timed, lambda: None, jobs)
            else:
                made = (timed(None, job) for job in jobs)
            for artifact, seconds in made:
                commit_fold(io, artifact, addresses.index(artifact.files.address) + 1, seconds)
            parts = list(filter(None, map(store.at, addresses)))
            return joined(pool(io, parts) if pool else latest(io, parts), parts, len(jobs))

        return each_fold

    return decorate


def _identity(
    io: AssetIO, fold: FoldInputs, sources: Callable[[FoldInputs], Iterable[str]]
) -> tuple[list[list[str]], list[str]]:
    contents = [io.bench.store.checksums(source) for source in sources(fold)]
    return contents, [each.content_version or _version(each) for each in fold.artifacts.values()]


def _version(artifact: Artifact) -> str:
    return artifact.files.address.rpartition("/")[2]


def is_new(io: AssetIO, address: str) -> bool:
    """Whether a fold's artifact must be computed. Either way, it is now in use."""
    claim(address, io.bench.owner)
    return io.force or not io.bench.store.at(address)


def commit_fold(io: AssetIO, artifact: Artifact, number: int, seconds: float) -> None:
    io.bench.store.commit(io.key, artifact)
    name = f"{io.key.to_user_string()}, fold {number}"
    log.info("%s (%.1f s)", name, seconds, extra={"built": True})


def latest(io: AssetIO, parts: Sequence[Artifact]) -> Artifact:
    """An artifact with no files, which shows what the latest fold's does."""
    return Artifact(files=io.output, notes=parts[0].notes, metadata=parts[0].metadata)


def joined(whole: Artifact, parts: Sequence[Artifact], computed: int) -> Artifact:
    """The asset's own artifact, which names its folds' and fails any check that one does."""
    checks = {
        name: max((part.checks[name] for part in parts), key=lambda offenders: offenders.count)
        for name in parts[0].checks
    }
    counts: dict[str, Any] = {"folds": len(parts), "folds_computed": computed}
    changes = {"folds": list(map(_version, parts)), "checks": checks}
    return whole.model_copy(update=changes | {"metadata": whole.metadata | counts})
