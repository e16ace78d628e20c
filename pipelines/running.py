"""`recs-bench run`: find what is stale, and have Dagster materialize it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from assets.graph import steps_of
from assets.movielens import DownloadError
from assets.step import Run, Step
from assets.steps import timing
from pipelines.project import Flags, Project
from recs_core.errors import InputError
from recs_core.progress import log
from warehouse.folder import locked


class Outcome(NamedTuple):
    published: dict[str, list[str]]
    """The datasets that are now up to date, each with notes on how its files were read."""
    problems: list[str]
    bad_input: bool
    """Whether bad input explains every problem."""


def run(project: Project, requests: Mapping[str, Flags], force: bool, timed: bool) -> Outcome:
    graphs = {name: steps_of(project.dataset(name, flags)) for name, flags in requests.items()}
    wanted = [s for steps in graphs.values() for s in steps if timed or s.group != timing.GROUP]
    with locked(project.folder):
        known = Run(project.folder, project.store)
        stale = wanted if force else _with_dependents(wanted, known)
        if stale:
            from pipelines.launching import materialize  # Dagster takes a second to import

            everything = [step for steps in graphs.values() for step in steps]
            problems, failed = materialize(project, everything, stale, force, known)
        else:
            log.info("Nothing has changed, so nothing is recomputed.")
            problems, failed = [], set()
        published = {}
        for name, steps in graphs.items():
            by_name = {step.name: step for step in steps}
            if by_name["published"] not in failed:
                published[name] = known.get(by_name["interactions"]).facts["reading"]
        project.remember({name: requests[name] for name in published})
    return Outcome(published, [p.message for p in problems], all(p.bad_input for p in problems))


def _with_dependents(steps: Sequence[Step], known: Run) -> list[Step]:
    """The steps whose artifact is missing, and all that follows from them."""
    stale: dict[Step, None] = {}
    for step in steps:
        if any(each in stale for each in step.inputs) or not _is_fresh(step, known):
            stale[step] = None
    return list(stale)


def _is_fresh(step: Step, known: Run) -> bool:
    try:
        return known.is_fresh(step)
    except (InputError, DownloadError, OSError):
        return False  # the step will fail for the same reason, in a run that shows it
