"""What a night's release serves and what it tries, under the setting `trial`."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from pydantic import BaseModel

from assets.dataset import Dataset
from assets.defs.io import AssetIO
from assets.releases import Release, ended, record_trial
from recs_core.comparison.verdicts import UNCLEAR
from recs_core.data.moments import as_moment
from recs_core.decision.trial import Ending, ending
from recs_core.experiment.benchmarked import ADVICE
from recs_core.live.trials import Outcome, trial_id
from recs_core.progress import log
from recs_core.serving.releases.trials import ReleaseTrial
from warehouse.gate import gate
from warehouse.report import write_report
from warehouse.storage import publications
from warehouse.storage.rebuild import rebuild

_WAIT = 4
"""A withdrawn challenger waits so many times `trial_days`."""


class Lineup(BaseModel):
    serve: str
    trial: ReleaseTrial | None = None
    """As it stands once `serve` is released: open, or promoted."""

    @property
    def challenger(self) -> str | None:
        return self.trial.challenger if self.trial and self.trial.outcome == Outcome.OPEN else None


@dataclass(frozen=True)
class Trying:
    io: AssetIO
    dataset: Dataset
    release: Release

    def settled(self) -> Lineup | None:
        """That of a trial which goes on or is won. One that is lost ends now, come what may."""
        if not (trial := self.release.trials.open()):
            return None
        if not (end := self._overtaken(trial) or self._ending(trial)):
            return Lineup(serve=trial.incumbent, trial=trial)
        trial = ended(trial, end, self._now)
        if trial.outcome == Outcome.PROMOTED:
            return Lineup(serve=trial.challenger, trial=trial)
        self.record(trial)
        return None

    def lineup(self, advised: str) -> Lineup:
        """Where no trial is open."""
        release, suite = self.release, self.dataset.experiment.suite
        serving, incumbent = release.versions.current(), release.in_service(suite)
        if not (release.trial and serving and incumbent in suite.refittable.retrievers):
            return Lineup(serve=advised)
        if advised in (incumbent, serving.retriever):
            return Lineup(serve=advised)
        until = release.trials.waits_until(advised, _WAIT * timedelta(release.trial_days))
        if until and self._now < until and not self.io.bench.accept:
            text = "%s did not win its last trial, so %s stays, at least until the log reaches %s."
            log.info(text, advised, incumbent, until.date())
            return Lineup(serve=incumbent)
        trial = ReleaseTrial(
            trial=trial_id(advised, self._now, len(release.trials.all())),
            method=release.trial,
            incumbent=incumbent,
            challenger=advised,
            share=release.trial_share,
            begun=self._now,
        )
        return Lineup(serve=incumbent, trial=trial)

    def record(self, trial: ReleaseTrial) -> None:
        io, folder = self.io, self.io.bench.folder
        record_trial(self.release, folder, trial, self.dataset.name, io.run.run_id, io.trigger)
        rebuild(folder)
        write_report(folder)

    @cached_property
    def _now(self) -> datetime:
        return as_moment(self.io.upstream[self.dataset.method.rows].rows.load().end)

    def _overtaken(self, trial: ReleaseTrial) -> Ending | None:
        """By the settings, or by a promotion that was killed half-way."""
        suite = self.dataset.experiment.suite
        serving = self.release.versions.current()
        if serving and serving.retriever == trial.challenger:
            return Ending(Outcome.PROMOTED, "it won")
        is_in_suite = {trial.incumbent, trial.challenger} <= suite.refittable.retrievers.keys()
        is_wanted = self.release.retriever in (ADVICE, trial.challenger)
        if self.release.trial == trial.method and is_in_suite and is_wanted:
            return None
        return Ending(Outcome.WITHDRAWN, "the settings changed")

    def _ending(self, trial: ReleaseTrial) -> Ending | None:
        folder, dataset = self.io.bench.folder, self.dataset
        figures = publications.read_tables(folder, dataset.name)["live_trials"]
        verdict, since = UNCLEAR, trial.begun
        for row in figures.filter(trial=trial.trial).to_dicts():
            verdict, since = row["verdict"], row["since"].replace(tzinfo=since.tzinfo)
        ruling = gate(
            folder,
            publications.require(folder, dataset.name),
            trial.challenger,
            dataset.experiment.served_budget,
            dataset.incumbents(),
            with_fallback=self.release.retriever == ADVICE,
        )
        return ending(verdict, self._now - since, timedelta(self.release.trial_days), ruling.faults)
