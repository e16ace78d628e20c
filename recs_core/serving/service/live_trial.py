"""The challenger that is on trial now: one that was named by hand, or else the release's own."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from recs_core.errors import InputError
from recs_core.live.trials import Trial, TrialMethod, trial_id
from recs_core.retriever.fitted import Retriever
from recs_core.serving.releases.trials import Trials
from recs_core.serving.service.live import LiveRetriever
from recs_core.serving.service.watching import Watcher, stamp_of


class ByHand(NamedTuple):
    folder: Path
    method: TrialMethod


class Contest(NamedTuple):
    trial: Trial
    challenger: Retriever


class LiveTrial:
    def __init__(self, incumbent: LiveRetriever, by_hand: ByHand | None) -> None:
        self.watcher = Watcher(self.refresh)
        self._incumbent = incumbent
        self._by_hand = by_hand
        self._trials = Trials(incumbent.folder)
        self._challenger = incumbent.beside(by_hand.folder) if by_hand else None
        self._open: Trial | None = None
        self._stamp: object = ()
        self._problem: str | None = None

    def against(self, incumbent: Retriever) -> Contest | None:
        """None also while the two that are loaded are not yet, or no longer, the trial's."""
        live, trial = self._challenger, self._open
        if not (live and (challenger := live.current)):
            return None
        names = (incumbent.name, challenger.name)
        if self._by_hand and challenger.placement == incumbent.placement:
            return Contest(_trial_by_hand(self._by_hand, *names), challenger)
        is_loaded = trial and names == (trial.incumbent, trial.challenger)
        return Contest(trial, challenger) if trial and is_loaded else None

    @property
    def problem(self) -> str | None:
        if not (live := self._challenger):
            return self._problem
        if live.problem:
            return f"The challenger was not loaded: {live.problem}"
        loaded = (live.current, self._incumbent.current)
        if len({each.placement for each in loaded if each}) > 1:
            return "The challenger is for another placement, so it is not tried."
        return None

    def refresh(self) -> None:
        if not self._by_hand and (stamp := stamp_of(self._trials.path)) != self._stamp:
            self._stamp = stamp
            self._follow_release()
        if self._challenger:
            self._challenger.refresh()

    def _follow_release(self) -> None:
        try:
            self._open, self._problem = self._trials.open(), None
        except (InputError, OSError) as error:
            self._open, self._problem = None, str(error)
        if not self._open:
            self._challenger = None
        elif not self._challenger:
            self._challenger = self._incumbent.beside(self._trials.challenger_folder)


@lru_cache(16)
def _trial_by_hand(by_hand: ByHand, incumbent: str, challenger: str) -> Trial:
    """Its id holds no version, so that users keep their arms when either side is refitted."""
    folder, method = by_hand
    return Trial(
        trial=trial_id(method, incumbent, challenger, folder.name),
        method=method,
        incumbent=incumbent,
        challenger=challenger,
        share=0.5 if method == TrialMethod.SPLIT else 1,
    )
