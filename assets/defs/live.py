"""The service's records, joined with the later rows of the log."""

import dagster as dg
import polars as pl

from assets.artifacts.base import Artifact, Offenders
from assets.artifacts.code import code_digest, digest
from assets.dataset import Dataset
from assets.defs.io import AssetIO, blocking_checks, key, keys, stored_afresh
from recs_core.experiment.live import measure_live
from recs_core.live.trials import Outcome
from recs_core.serving.releases.checks import problems
from recs_core.serving.releases.trials import ReleaseTrial
from warehouse.prose.advice import read_advice
from warehouse.storage import publications
from warehouse.storage.rebuild import rebuild

NAME = "live"
_CHECKS = {
    "no_live_drop": "Live recall is not clearly under what the backtest promised.",
    "sound_records": "The records can be read and meet the log, and a trial's arms fit its share.",
}


def live_assets(dataset: Dataset) -> list[dg.AssetsDefinition]:
    experiment = dataset.experiment
    if not experiment.served:
        return []

    @dg.asset(
        key=key(dataset, NAME),
        deps=keys(dataset, "published"),
        description="Did it work? The served lists, judged by the rows that came after them.",
        group_name="answer",
        kinds={"polars", "duckdb"},
        check_specs=blocking_checks(key(dataset, NAME), _CHECKS),
        code_version=digest(code_digest(__name__), experiment.served, experiment.served_window),
    )
    @stored_afresh
    def asset(io: AssetIO) -> Artifact:
        folder = io.bench.folder
        stored = publications.read_tables(folder, dataset.name)
        advised = dict(stored["advice"]["budget", "retriever"].iter_rows())
        own = dataset.release.trials.all() if dataset.release else []
        begun = {each.trial: each.begun for each in own}
        live = measure_live(dataset.method, io.upstream, advised, stored.get("live_recall"), begun)
        trials = _with_earlier(own, live.tables["live_trials"], stored.get("live_trials"))
        results_key = io.bench.store.data_version(key(dataset, "published"))
        tables = live.tables | {"live_trials": trials}
        if publications.amend(folder, dataset.name, results_key, tables):
            rebuild(folder)
        checks = {
            name: Offenders.of(problems(texts), only_warn=True, alerts=True)
            for name, texts in zip(_CHECKS, (live.drops, live.doubts), strict=True)
        }
        answer = " ".join(read_advice(folder, dataset.name).live) or "No list has been judged yet."
        week = live.tables["live_week"]["retriever", "recall"].rows()
        shown = {"Did it work?": answer} | {f"{name} live recall": own for name, own in week}
        return Artifact(files=io.output, checks=checks, metadata=shown)

    return [asset]


def _with_earlier(
    trials: list[ReleaseTrial], now: pl.DataFrame, earlier: pl.DataFrame | None
) -> pl.DataFrame:
    """A trial outlives its records. One that has ended keeps the figures that ended it."""
    if earlier is None:
        return now
    ended = earlier.filter(
        pl.col("trial").is_in([t.trial for t in trials if t.outcome != Outcome.OPEN])
    )
    known = pl.concat([ended, now, earlier]).with_columns(pl.min("since").over("trial"))
    return known.unique("trial", keep="first").sort("since", "trial")
