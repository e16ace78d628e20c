"""The settings of a release, and putting one of its versions into service."""

from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self
from uuid import uuid4

from pydantic import Field, field_validator, model_validator

from assets.recommendations import staged_recommendations
from recs_core.data.durations import Duration, nanoseconds
from recs_core.decision.trial import Ending
from recs_core.errors import InputError
from recs_core.experiment.suite import Suite
from recs_core.live.trials import Outcome, TrialMethod
from recs_core.progress import log
from recs_core.reading.files import is_remote
from recs_core.serving.exports.folder import read_index
from recs_core.serving.exports.format import load, served_merges
from recs_core.serving.releases.trials import ReleaseTrial, Trials
from recs_core.serving.releases.versions import Version, Versions
from recs_core.settings import Settings
from warehouse.storage import history
from warehouse.storage.folder import Folder, locked
from warehouse.storage.rebuild import rebuild

_NO_WHOLE_EXPORT = (KeyError, TypeError, ValueError, AttributeError)


class Release(Settings):
    to: str = Field(min_length=1)
    dataset: str | None = None
    """By default, the only one."""
    retriever: str = "advice"
    budget: int | None = None
    """By default, the largest."""
    with_ranker: bool | None = None
    """By default, if there is a ranker."""
    recommendations: str | bool = False
    """A folder or address for every user's or item's list, or true for `to`."""
    max_age: Duration | None = None
    keep: int = Field(default=5, ge=2)
    trial: TrialMethod | None = None
    """With it, a retriever must win live before it replaces the one in service."""
    trial_share: float = Field(default=0.5, gt=0, le=1)
    trial_days: float = Field(default=14, gt=0, le=365)

    @model_validator(mode="after")
    def _a_split_has_two_arms(self) -> Self:
        if self.trial == TrialMethod.SPLIT and self.trial_share == 1:
            raise InputError("a split trial needs a `trial_share` under 1.")
        return self

    @field_validator("to")
    @classmethod
    def _is_local(cls, to: str) -> str:
        if is_remote(to.removeprefix("file://")):
            raise InputError("a service reads a folder. Only `recommendations` may be in a store.")
        return to

    @property
    def versions(self) -> Versions:
        return Versions(Path(self.to))

    @property
    def trials(self) -> Trials:
        return Trials(Path(self.to))

    @property
    def lists_folder(self) -> str | None:
        return self.to if self.recommendations is True else self.recommendations or None

    @property
    def age_limit(self) -> timedelta | None:
        return timedelta(microseconds=nanoseconds(self.max_age) / 1000) if self.max_age else None

    def in_service(self, suite: Suite) -> str | None:
        """The name of the retriever that the folder serves, as the suite knows it."""
        with suppress(*_NO_WHOLE_EXPORT):
            index = read_index(Path(self.to)) or {}
            merges = served_merges(index)
            served = merges.get(self.budget or 0) or merges[max(merges)]
            return suite.origin_of(index["name"], served)
        return None

    def lists(self, version: Version) -> AbstractContextManager[str | None]:
        """Any `recommendations`. They replace the last ones if the block succeeds."""
        if not (folder := self.lists_folder):
            return nullcontext()
        retriever = load(self.versions.place(version.version))
        return staged_recommendations(retriever, version.budget, folder)


def record(folder: Folder, version: Version, run_id: str, trigger: str) -> None:
    row = version.facts() | {"release": version.version}
    row["data_until"] = version.data_until and f"{version.data_until:%Y-%m-%d %H:%M:%S.%f}"
    del row["version"]  # in `history`, that is the version of recs-bench
    run = (run_id, version.dataset, trigger, version.results_key)
    history.append(folder, history.Record(*run, {history.RELEASES: [row]}))


def record_trial(
    release: Release, folder: Folder, trial: ReleaseTrial, dataset: str, run_id: str, trigger: str
) -> None:
    """Put its beginning or its end into effect, and into the history."""
    release.trials.record(trial)
    rows = {history.TRIALS: [trial.model_dump(mode="json")]}
    history.append(folder, history.Record(run_id, dataset, trigger, "", rows))
    if trial.reason:
        log.info("%s is %s, since %s.", trial.challenger, trial.outcome, trial.reason)
    else:
        log.info("%s goes on trial against %s, which stays.", trial.challenger, trial.incumbent)


def ended(trial: ReleaseTrial, ending: Ending, now: datetime | None) -> ReleaseTrial:
    return trial.model_copy(update=ending._asdict() | {"ended": now or trial.begun})


def roll_back(release: Release, folder: Folder, version: str | None) -> Version:
    """It waits for no run before the swap, since it is used when something is wrong."""
    if (trial := release.trials.open()) and (serving := release.versions.current()):
        trial = ended(trial, Ending(Outcome.WITHDRAWN, "there was a rollback"), serving.data_until)
        record_trial(release, folder, trial, serving.dataset, str(uuid4()), "rollback")
        if not (version or release.versions.has_earlier()):
            with locked(folder):
                rebuild(folder)
            return serving
    chosen = release.versions.roll_back(version)
    record(folder, chosen, str(uuid4()), "rollback")
    log.info("%s holds version %s again: %s.", release.to, chosen.version, chosen.retriever)
    try:
        with release.lists(chosen):
            return chosen
    except (OSError, InputError) as error:
        raise InputError(
            f"the rollback is done, but its recommendations were not written ({error}). To try "
            f"again, run `recs-bench rollback {chosen.version} --dataset {chosen.dataset}`."
        ) from None
    finally:
        with locked(folder):
            rebuild(folder)
