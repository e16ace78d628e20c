"""What a user's own log gets where the settings are silent."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, TypeAlias, TypeVar

import polars as pl

from recs_core.data.durations import nanoseconds
from recs_core.data.interactions import Interactions
from recs_core.data.sessions import are_guests
from recs_core.data.settings import LogSettings
from recs_core.data.stray_times import usual_times
from recs_core.decision.sufficiency import MIN_USERS
from recs_core.errors import InputError
from recs_core.notes import Note, listed
from recs_core.reading.addresses import own_stamps
from recs_core.reading.cleaning.cleaner import Log
from recs_core.reading.cleaning.roles import BY_POSITION, is_quantity
from recs_core.reading.sources import Source
from recs_core.splits import SPLITS, TimeCut, folds
from recs_core.splits.horizons import propose_horizon
from recs_core.splits.splitter import Splitter
from recs_core.splits.time_cut import USUAL_FOLDS

Answer = TypeVar("Answer")

Logs: TypeAlias = dict[tuple[Source, str], Log]
"""What one dataset has read, for the next that shares its log."""
_MANY_REPEATS = 0.1
_CAN_LEARN, _ROLES = "can_learn", "roles"


class Defaults:
    """Each is taken from those that were `kept`, and only failing that from the log.

    With other columns in its roles it is another log, for which none is kept. A log that cannot be
    read gets none either, and its own run then says what is wrong with it.
    """

    def __init__(
        self,
        source: Source,
        reading: LogSettings,
        kept: Mapping[str, Any],
        logs: Logs | None = None,
    ) -> None:
        self._source = source
        self._logs = {} if logs is None else logs
        plain: dict[str, Any] = {"weight": None, "segments": [], "item_columns": []}
        self._reading = reading.model_copy(update=plain)
        self._roles = reading.model_dump(include=set(BY_POSITION), exclude_none=True)
        self._kept = kept if kept.get(_ROLES, self._roles) == self._roles else {}
        self.inferred: dict[str, Any] = {}
        """The answers that were given, to be kept for later runs."""

    @cached_property
    def log(self) -> Log:
        key = (self._source, self._reading.model_dump_json())
        if key not in self._logs:
            self._logs.clear()  # only one is in memory at a time
            self._logs[key] = self._source.log(self._reading.model_copy(update={"binarize": True}))
        return self._logs[key]

    @cached_property
    def _rows(self) -> Interactions:
        return self.log.indexed(self._reading)

    def allow_repeats(self) -> bool:
        return bool(self._answer("allow_repeats", lambda: repeat_share(self.log) >= _MANY_REPEATS))

    def binarize(self) -> bool:
        """Ten packs are not ten times the interest. A column that the user names stays as it is."""
        if self._reading.value is not None:
            return False
        return bool(self._answer("binarize", lambda: is_quantity(self.log.roles.get("value", ""))))

    def backtest(self, splitter: Splitter) -> dict[str, Any] | None:
        """The settings of a split, if the log is long enough for folds that can carry advice."""
        return self._answer("split", lambda: self._backtest(splitter), splitter)

    def can_learn(self, splitter: Splitter) -> bool:
        """Whether every fold has validation rows. A no is not kept, since the log may grow."""
        can = self._answer(_CAN_LEARN, lambda: self._can_validate(splitter), splitter)
        if can is False:
            del self.inferred[_CAN_LEARN]
        return can is not False

    def _answer(self, key: str, find: Callable[[], Answer], *given: object) -> Answer | None:
        with suppress(InputError, OSError):
            answers = {(key, given): self._kept[key]} if key in self._kept else self._answers()
            if (key, given) not in answers:
                answers[key, given] = find()
            answer: Answer = answers[key, given]
            self.inferred |= {key: answer, _ROLES: self._roles}
            return answer
        return None

    def _answers(self) -> dict[object, Any]:
        if not (address := self._source.address):
            return {}
        return _answers_for(address, self._reading.model_dump_json(), *own_stamps([address]))

    def _backtest(self, splitter: Splitter) -> dict[str, Any] | None:
        rows = splitter.usable(self._rows)
        if "time" not in self.log.roles or rows.times is None:
            return None
        if not (horizon := propose_horizon(rows.groups(), rows.times, *usual_times(rows.times))):
            return None
        settings = {"kind": TimeCut.KIND, "horizon": horizon, "folds": USUAL_FOLDS}
        judged = set[str]()
        try:
            for split in folds.folds(replace(splitter, rule=SPLITS.parse(settings)), rows):
                judged.update(split.held_out.user_ids[: split.n_judged])
        except InputError:
            return None
        return settings if len(judged) >= MIN_USERS else None

    def _can_validate(self, splitter: Splitter) -> bool:
        rows = self._rows
        try:
            for split in folds.folds(splitter, rows):
                if not splitter.is_given:  # or else that was its validation split
                    folds.validation(splitter, split)
        except InputError:
            return False
        return True


@lru_cache(32)
def _answers_for(*state_of_a_log: object) -> dict[object, Any]:
    """The UI asks every few seconds, so a log's answers last until its files change."""
    return {}


def repeat_share(log: Log) -> float:
    """Of the rows, those whose user chose their item on an earlier day."""
    if "time" not in log.roles:
        return 0
    day = pl.col("time") // nanoseconds("1d")
    rows = log.rows
    if "session" in rows:  # a guest has no earlier day
        rows = rows.filter(~are_guests(rows["user"].cast(pl.String)))
    return float(rows.select((day > day.min().over("user", "item")).mean()).item() or 0)


def describe_inferred(inferred: Mapping[str, Any]) -> list[Note]:
    flags = (key for key in ("allow_repeats", "binarize") if key in inferred)
    lines = [f"`{key} = {str(inferred[key]).lower()}`" for key in flags]
    if split := inferred.get("split"):
        lines.append(f"a backtest of {split['folds']} folds of {split['horizon']}")
    if not lines:
        return []
    text = f"Inferred from the log, and kept unless the settings say otherwise: {listed(lines)}."
    return [Note("inferred", text)]
