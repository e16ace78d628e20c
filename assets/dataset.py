"""An experiment under a name, with the settings for running it night after night."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from assets.artifacts.versions import content_digest
from assets.releases import Release
from recs_core.errors import InputError, unknown
from recs_core.experiment.benchmarked import ADVICE
from recs_core.experiment.description import Experiment
from recs_core.experiment.method import Method


@dataclass(frozen=True)
class Dataset:
    name: str
    experiment: Experiment
    max_drift: float
    keep_runs: int
    flags: tuple[str, ...] = ()
    """The settings that came from the command line."""
    release: Release | None = None

    @cached_property
    def method(self) -> Method:
        return Method(self.experiment)

    def released_by(self, release: Release) -> Self:
        """With that release's defaults filled in."""
        suite = self.experiment.suite
        if release.retriever not in (names := [ADVICE, *suite.retrievers]):
            raise unknown("release.retriever", release.retriever, names)
        if (budget := release.budget or suite.budgets[-1]) not in suite.budgets:
            raise unknown("release.budget", str(budget), map(str, suite.budgets))
        if release.with_ranker and not suite.ranker:
            raise InputError("release.with_ranker needs a [ranker].")
        with_ranker = bool(suite.ranker) if release.with_ranker is None else release.with_ranker
        release = release.model_copy(update={"budget": budget, "with_ranker": with_ranker})
        if release.trial and not self.experiment.served:
            raise InputError(
                f"release.trial needs `served` under [datasets.{self.name}]: the folder that "
                "`recs-bench serve --log` writes to."
            )
        trial = release.trials.open()
        serving = (release.in_service(suite), trial and trial.challenger)
        in_service = tuple(name for name in suite.refittable.retrievers if name in serving)
        experiment = replace(self.experiment, served_budget=budget, in_service=in_service)
        return replace(self, experiment=experiment, release=release)

    def incumbents(self) -> dict[int, str]:
        """What is in service at this moment, by its budget."""
        budget = self.experiment.served_budget
        name = self.release and self.release.in_service(self.experiment.suite)
        return {budget: name} if budget and isinstance(name, str) else {}

    def digest(self) -> str:
        """Of the settings that decide what is fitted, on which rows, and what is advised."""
        sources = replace(self.experiment.sources, titles=None)
        decisive = replace(self.experiment, sources=sources, repeats=0, inferred={})
        decisive = replace(
            decisive, served_budget=None, in_service=(), served=None, served_window=""
        )
        return content_digest(decisive)
