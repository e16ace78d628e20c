"""release/candidate → release/current. A version is served only after it has passed every check."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, cast

import dagster as dg
import polars as pl

from assets.artifacts.base import Artifact, Offenders
from assets.artifacts.store import code_version
from assets.dataset import Dataset
from assets.defs.io import AssetIO, blocking_checks, key, keys, stored_afresh
from assets.exports import ADVICE, Exporter
from assets.releases import Release, record
from recs_core.errors import InputError, unknown
from recs_core.progress import log
from recs_core.retriever.fitted import Retriever
from recs_core.serving.exports.folder import opened
from recs_core.serving.exports.format import load
from recs_core.serving.releases.checks import CHECKS, Sample, check_release
from recs_core.serving.releases.versions import Version, Versions
from warehouse.prose.gate import gate
from warehouse.storage import publications
from warehouse.storage.database import connect, named_query
from warehouse.storage.rebuild import rebuild

GROUP = "release"
_GATE = {"gate": "The retriever is not worse than the baseline, and is within the caps."}


class CandidateArtifact(Artifact):
    version: Version | None


def release_assets(dataset: Dataset, release: Release, timed: bool) -> list[dg.AssetsDefinition]:
    """The advice goes by the timings, so a release waits for them if the run has any."""
    suite = dataset.suite
    if release.retriever not in (names := [ADVICE, *suite.generators, *suite.merges]):
        raise unknown("release.retriever", release.retriever, names)
    if (n := release.budget or suite.budgets[-1]) not in suite.budgets:
        raise unknown("release.budget", str(n), map(str, suite.budgets))
    if release.with_ranker and not suite.ranker:
        raise InputError("release.with_ranker needs a [ranker].")
    if release.with_ranker is None:
        release = release.model_copy(update={"with_ranker": bool(suite.ranker)})
    after = "timing/published" if timed else "published"
    return [candidate(dataset, release, n, after), current(dataset, release)]


def candidate(dataset: Dataset, release: Release, n: int, after: str) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(dataset, "release/candidate"),
        deps=keys(dataset, after),
        description=f"The retriever to ship at N = {n}, refitted on all rows and checked.",
        group_name=GROUP,
        kinds={"numba"},
        check_specs=blocking_checks(key(dataset, "release/candidate"), _GATE | CHECKS),
        code_version=code_version(__name__, settings=release),
    )
    @stored_afresh
    def asset(io: AssetIO) -> CandidateArtifact:
        if dataset.flags:
            raise InputError(why_not_released(dataset))
        exporter = Exporter(folder := io.bench.folder, publications.require(folder, dataset.name))
        with connect(folder) as db:
            outcome = gate(db, dataset.name, release.retriever, n)
            cells = named_query(db, "recall_cells", dataset.name)
        offenders = {"gate": pl.Series("problem", outcome.faults, pl.String).to_frame()}
        version = None
        name = exporter.name_at(release.retriever, n) if outcome.passed else None
        if name == dataset.decision.baseline and not _can_refit(dataset, name):
            log.info("The baseline %s stays, and is not ours to fit. Nothing is released.", name)
        elif name:
            recall = next(c["recall"] for c in cells if (c["retriever"], c["budget"]) == (name, n))
            facts = {"dataset": dataset.name, "retriever": name, "budget": n, "recall": recall}
            version, found = _checked(release, exporter, facts, n)
            offenders |= found
        checks = {
            name: Offenders.of(offenders.get(name, pl.DataFrame())) for name in _GATE | CHECKS
        }
        shown = {"gate.md": outcome.markdown} | (version.model_dump(mode="json") if version else {})
        return CandidateArtifact(files=io.output, version=version, checks=checks, metadata=shown)

    return asset


def _can_refit(dataset: Dataset, name: str) -> bool:
    return name in {**dataset.refittable.generators, **dataset.refittable.merges}


def why_not_released(dataset: Dataset) -> str:
    return (
        f"{dataset.name} is not released, since the command line set its "
        f"{', '.join(dataset.flags)}. Put what you want to keep in the settings, and run again "
        "without those flags."
    )


def _checked(
    release: Release, exporter: Exporter, facts: dict[str, Any], n: int
) -> tuple[Version, dict[str, pl.DataFrame]]:
    fit = partial(exporter.as_gated, release.retriever, n, bool(release.with_ranker))
    benchmarked = fit(benchmarked=True)
    facts = facts | {"with_ranker": release.with_ranker, "members": list(benchmarked._models)}
    facts |= {"results_key": exporter.publication.key}
    retriever = _refitted(release.versions, facts, partial(fit, benchmarked=False))
    lists, serving = Sample.of(retriever, n), release.versions.current()
    version = Version(
        **facts,
        version=retriever.version,
        rows=len(retriever._train),
        distinct_items=lists.distinct_items,
        data_until=retriever.data_until,
    )
    before = Sample.of(benchmarked, n)
    return version, check_release(version, lists, before, serving, release.age_limit)


def _refitted(versions: Versions, facts: dict[str, Any], fit: Callable[[], Retriever]) -> Retriever:
    """As it comes back from its files. If the results have not changed, neither has the fit."""
    for kept in versions.ledger().versions:
        if all(getattr(kept, name) == fact for name, fact in facts.items()):
            with suppress(InputError):
                return load(versions.place(kept.version))
    return load(versions.place(versions.stage(fit())))


def current(dataset: Dataset, release: Release) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(dataset, "release/current"),
        deps=keys(dataset, "release/candidate"),
        description="The version in service, swapped in whole.",
        group_name=GROUP,
        kinds={"file"},
        code_version=code_version(__name__),
    )
    @stored_afresh
    def asset(io: AssetIO) -> Artifact:
        new, versions = io.input("release/candidate", CandidateArtifact).version, release.versions
        if new is None:
            return Artifact(files=io.output)
        serving, lists = versions.current(), None
        if new.version in versions.ledger().withdrawn:
            log.warning("Version %s was rolled back, and is not released again.", new.version)
        elif serving and serving.version == new.version and _is_whole(release):
            with release.lists(new) as lists:
                log.info("Version %s in %s is up to date.", new.version, release.to)
        else:
            with release.lists(new) as lists:
                serving = versions.release(new, release.keep, _begun(io.context))
                record(io.bench.folder, serving, io.run.run_id, io.trigger)
            rebuild(io.bench.folder)
            log.info("Released %s to %s as version %s.", new.retriever, release.to, new.version)
        shown = serving.model_dump(mode="json") if serving else {}
        return Artifact(
            files=io.output, metadata=shown | {"to": release.to, "recommendations": lists}
        )

    return asset


def _is_whole(release: Release) -> bool:
    with suppress(InputError), opened(release.versions.folder):
        return True
    return False


def _begun(context: dg.AssetExecutionContext) -> datetime:
    found = context.instance.get_run_record_by_id(context.run.run_id)
    assert found
    return cast(datetime, found.create_timestamp)
