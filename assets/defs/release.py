"""release/candidate → release/current. A version is served only after it has passed every check."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, cast

import dagster as dg

from assets.artifacts.base import Artifact, Offenders
from assets.artifacts.code import code_digest, digest
from assets.dataset import Dataset
from assets.defs.io import AssetIO, blocking_checks, key, keys, stored_afresh
from assets.defs.trying import Lineup, Trying
from assets.exports import benchmarked
from assets.releases import Release, record
from recs_core.errors import InputError
from recs_core.experiment.benchmarked import Benchmarked
from recs_core.live.trials import Outcome
from recs_core.progress import log
from recs_core.retriever.fitted import Retriever
from recs_core.retriever.recipe import Variant, generators_of
from recs_core.serving.exports.folder import opened
from recs_core.serving.exports.format import load
from recs_core.serving.releases.checks import (
    CHECKS,
    GROWING,
    Described,
    SampledLists,
    check_release,
    problems,
    stalled,
)
from recs_core.serving.releases.origin import Origin
from recs_core.serving.releases.versions import Version, Versions
from warehouse.gate import gate
from warehouse.prose.advice import read_advice
from warehouse.storage import publications
from warehouse.storage.publications import Publication
from warehouse.storage.rebuild import rebuild

GROUP = "release"
_GATE = {"gate": "It is no worse than the one in service or the baseline, and is within the caps."}


class CandidateArtifact(Artifact):
    prepared: Version | None
    lineup: Lineup | None = None
    challenger: Version | None = None


def release_assets(dataset: Dataset) -> list[dg.AssetsDefinition]:
    release, budget = dataset.release, dataset.experiment.served_budget
    if not (release and budget):
        return []
    return [candidate(dataset, release, budget), current(dataset, release)]


def candidate(dataset: Dataset, release: Release, n: int) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(dataset, "release/candidate"),
        deps=keys(dataset, "advice"),
        description=f"The retriever to ship at N = {n}, refitted on all rows and checked.",
        group_name=GROUP,
        kinds={"numba"},
        check_specs=blocking_checks(key(dataset, "release/candidate"), _GATE | CHECKS | GROWING),
        code_version=digest(code_digest(__name__), release),
    )
    @stored_afresh
    def asset(io: AssetIO) -> CandidateArtifact:
        if dataset.flags:
            raise InputError(why_not_released(dataset))
        folder = io.bench.folder
        publication = publications.require(folder, dataset.name)
        trying = Trying(io, dataset, release)
        lineup = trying.settled()
        ruling = gate(folder, publication, release.retriever, n, dataset.incumbents())
        checks = {"gate": Offenders.of(problems(ruling.faults))}
        shown = {"gate.md": ruling.markdown}
        results = benchmarked(folder, publication)
        if not (ruling.passed and (name := _to_release(io, dataset, release, n, results))):
            return CandidateArtifact(files=io.output, prepared=None, checks=checks, metadata=shown)

        lineup = lineup or trying.lineup(name)
        prepare = partial(_prepared, io, dataset, release, n, publication, results)
        version, found = prepare(lineup.serve, release.versions)
        challenger = None
        if lineup.challenger:
            challenger, own = prepare(lineup.challenger, Versions(release.trials.challenger_folder))
            found = {check: rows if rows.count else own[check] for check, rows in found.items()}
        return CandidateArtifact(
            files=io.output,
            prepared=version,
            lineup=lineup,
            challenger=challenger,
            checks=checks | found,
            metadata=shown | version.facts() | {"on_trial": lineup.challenger},
        )

    return asset


def why_not_released(dataset: Dataset) -> str:
    return (
        f"{dataset.name} is not released, since the command line set its "
        f"{', '.join(dataset.flags)}. Put what you want to keep in the settings, and run again "
        "without those flags."
    )


def _to_release(
    io: AssetIO, dataset: Dataset, release: Release, n: int, results: Benchmarked
) -> str | None:
    experiment = dataset.experiment
    refittable = experiment.suite.refittable.retrievers
    name = results.names(release.retriever, n)[n]
    if name == experiment.decision.baseline and name not in refittable:
        log.info("The baseline %s stays, and is not ours to fit. Nothing is released.", name)
        return None
    if io.bench.accept or name not in release.versions.ledger().barred:
        return name
    barred = f"{name} was rolled back, and stays out until you run `recs-bench run --accept`."
    if (restored := release.in_service(experiment.suite)) not in refittable:
        raise InputError(barred)
    log.warning("%s %s is refitted instead.", barred, restored)
    return restored


def _prepared(
    io: AssetIO,
    dataset: Dataset,
    release: Release,
    n: int,
    publication: Publication,
    results: Benchmarked,
    name: str,
    place: Versions,
) -> tuple[Version, dict[str, Offenders]]:
    """The refitted version, which waits in that `place`, and what fails each of its checks."""
    variant = results.variant_of(release.retriever, bool(release.with_ranker))
    # Under a ranker the gate judged it with the fallback, and a restored one may have had it.
    if variant == Variant.PLAIN and (results.has_ranker or name != release.retriever):
        variant = Variant.WITH_FALLBACK
    plan = results.plan(name, variant, n)
    options = io.upstream[dataset.method.options]
    facts = {
        "dataset": dataset.name,
        "retriever": name,
        "budget": n,
        "with_ranker": release.with_ranker,
        "members": generators_of(plan.values()),
        "recall": options.filter(retriever=name, budget=n)["recall"].item(),
        "results_key": publication.key,
    }
    versions = release.versions
    retriever = _refitted(
        place, facts, results.unavailable_ids, partial(results.refitted, name, plan)
    )
    lists = SampledLists.of(retriever, n)
    log_address = dataset.experiment.sources.log.address or ""
    version = Version(
        **facts,
        version=retriever.version,
        rows=len(retriever.train),
        distinct_items=lists.distinct_items,
        data_until=retriever.data_until,
        origin=Origin.of(publication.settings, publication.sources, log_address),
    )
    new = Described(version, retriever)
    as_judged = SampledLists.of(results.as_judged(name, plan), n)
    serving = None if io.bench.accept else _in_service(versions)
    faults = check_release(new, lists, as_judged, serving, release.age_limit)
    late = problems(stalled(new, versions.ledger().versions, datetime.now(UTC)))
    checks = {check: Offenders.of(rows) for check, rows in faults.items()}
    return version, checks | {"growing": Offenders.of(late, only_warn=True, alerts=True)}


def _in_service(versions: Versions) -> Described | None:
    """From its copy, if the folder's own files are damaged."""
    if version := versions.current():
        for folder in (versions.folder, versions.place(version.version)):
            with suppress(InputError):
                return Described(version, load(folder))
    return None


def _refitted(
    versions: Versions, facts: dict[str, Any], unavailable: list[str], fit: Callable[[], Retriever]
) -> Retriever:
    """As it comes back from its files. If the results have not changed, neither has the fit."""
    for kept in reversed(versions.ledger().versions):
        if all(getattr(kept, name) == fact for name, fact in facts.items()):
            with suppress(InputError):
                retriever = load(versions.place(kept.version))
                before = retriever.unavailable
                retriever.set_unavailable(unavailable)
                if retriever.unavailable != before:
                    return load(versions.place(versions.stage(retriever)))
                return retriever
    return load(versions.place(versions.stage(fit())))


def current(dataset: Dataset, release: Release) -> dg.AssetsDefinition:
    @dg.asset(
        key=key(dataset, "release/current"),
        deps=keys(dataset, "release/candidate"),
        description="The version in service, swapped in whole.",
        group_name=GROUP,
        kinds={"file"},
        code_version=code_digest(__name__),
    )
    @stored_afresh
    def asset(io: AssetIO) -> Artifact:
        candidate = io.input("release/candidate", CandidateArtifact)
        new = candidate.prepared
        versions = release.versions
        if new is None:
            return Artifact(files=io.output)
        serving = versions.current()
        lists = None
        if new.version in versions.ledger().withdrawn and not io.bench.accept:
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
        if serving and serving.version == new.version:
            _carry_on_trial(Trying(io, dataset, release), candidate)
        shown = serving.facts() if serving else {}
        shown["Did it work?"] = " ".join(read_advice(io.bench.folder, dataset.name).live) or None
        return Artifact(
            files=io.output, metadata=shown | {"to": release.to, "recommendations": lists}
        )

    return asset


def _carry_on_trial(trying: Trying, candidate: CandidateArtifact) -> None:
    """The challenger is in place before the service hears of its trial."""
    trials = trying.release.trials
    if not (candidate.lineup and (trial := candidate.lineup.trial)):
        return
    known = next((each for each in trials.all() if each.trial == trial.trial), None)
    if known and known.outcome != Outcome.OPEN:  # a rollback has ended it since
        return
    if candidate.challenger:
        Versions(trials.challenger_folder).release(
            candidate.challenger, 1, _begun(trying.io.context)
        )
    if trial != known:
        trying.record(trial)


def _is_whole(release: Release) -> bool:
    with suppress(InputError), opened(release.versions.folder):
        return True
    return False


def _begun(context: dg.AssetExecutionContext) -> datetime:
    found = context.instance.get_run_record_by_id(context.run.run_id)
    assert found
    return cast(datetime, found.create_timestamp)
