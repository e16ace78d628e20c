"""A release's trials. While one is open, its challenger is an export in a folder of its own."""

import json
import shutil
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from pydantic import BaseModel

from recs_core.atomic import write_whole
from recs_core.errors import InputError, check_format
from recs_core.live.trials import Outcome, Trial
from recs_core.serving.exports.folder import VERSIONS

FORMAT = 1


class ReleaseTrial(Trial):
    """Its times are those of the log's newest row."""

    begun: datetime
    ended: datetime | None = None
    outcome: Outcome = Outcome.OPEN
    reason: str | None = None

    @property
    def loser(self) -> str:
        return self.incumbent if self.outcome == Outcome.PROMOTED else self.challenger


class _Stored(BaseModel):
    format: int = FORMAT
    trials: list[ReleaseTrial] = []


@dataclass(frozen=True)
class Trials:
    folder: Path
    """The release's."""

    @property
    def path(self) -> Path:
        return self.folder / VERSIONS / "trials.json"

    @property
    def challenger_folder(self) -> Path:
        return self.folder / "challenger"

    def all(self) -> list[ReleaseTrial]:
        if not self.path.exists():
            return []
        try:
            check_format(
                (stored := json.loads(self.path.read_bytes()))["format"], FORMAT, self.path
            )
            return _Stored(**stored).trials
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.path} is damaged. Delete it to end any trial.") from None

    def open(self) -> ReleaseTrial | None:
        return next((each for each in self.all() if each.outcome == Outcome.OPEN), None)

    def waits_until(self, retriever: str, wait: timedelta) -> datetime | None:
        """When one that did not win its last trial may be tried again."""
        ends = (each.ended for each in self.all() if each.loser == retriever and each.ended)
        return max((end + wait for end in ends), default=None)

    def record(self, trial: ReleaseTrial) -> None:
        """A service follows this within seconds."""
        others = [each for each in self.all() if each.trial != trial.trial]
        write_whole(self.path, _Stored(trials=[*others, trial]).model_dump_json(indent=1).encode())
        if trial.outcome != Outcome.OPEN:
            shutil.rmtree(self.challenger_folder, ignore_errors=True)
