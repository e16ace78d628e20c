"""One request's answer, from the retriever or retrievers that its user's arm calls for."""

from collections.abc import Sequence
from secrets import token_hex
from time import time
from typing import Any, NamedTuple

from recs_core.live.interleaving import interleave
from recs_core.live.trials import Arm, Trial
from recs_core.retriever.events import Event
from recs_core.retriever.fitted import Retriever
from recs_core.retriever.id_index import as_written
from recs_core.serving.service.api import RetrieveRequest
from recs_core.serving.service.live_trial import Contest
from recs_core.serving.state.base import user_key

_OF_TRIAL = tuple(Trial.model_fields)


class Answer(NamedTuple):
    request_id: str
    retriever: Retriever
    item_ids: list[str]
    scores: list[float]
    fallback: bool
    trial: Trial | None = None
    arm: Arm | None = None
    teams: list[int] | None = None

    def body(self) -> dict[str, Any]:
        return {
            "item_ids": self.item_ids,
            "scores": self.scores,
            "fallback": self.fallback,
            "version": self.retriever.version,
            "request_id": self.request_id,
        }

    def record(self, asked: RetrieveRequest) -> dict[str, Any]:
        """With the columns of `live.records`."""
        retriever = self.retriever
        return {
            "request_id": self.request_id,
            "time": round(1e6 * (time() if asked.now is None else asked.now)),
            "user_id": as_written(asked.user_id) or None,
            "session_id": as_written(asked.session_id) or None,
            "placement": retriever.placement,
            "version": retriever.version,
            "retriever": retriever.name,
            "with_ranker": retriever.has_ranker,
            "fallback": self.fallback,
            "n": asked.n,
            "context": asked.context and retriever.spelled(asked.context),
            "item_ids": self.item_ids,
            **{name: getattr(self.trial, name, None) for name in _OF_TRIAL},
            "arm": self.arm,
            "teams": self.teams,
        }


def answer(
    asked: RetrieveRequest, events: Sequence[Event], incumbent: Retriever, contest: Contest | None
) -> Answer:
    """A request that names neither a user nor a session is in no trial."""
    arguments = {**vars(asked), "events": events}
    del arguments["session_id"]

    def by(retriever: Retriever, *in_trial: Any) -> Answer:
        found = retriever.retrieve(**arguments)
        listed = (found.item_ids, found.scores.tolist(), found.fallback)
        return Answer(token_hex(12), retriever, *listed, *in_trial)

    if not contest or asked.visitor is None:
        return by(incumbent)
    trial, challenger = contest
    arm = trial.arm(user := user_key(asked.visitor))
    if arm != Arm.INTERLEAVED:
        return by(challenger if arm == Arm.CHALLENGER else incumbent, trial, arm)
    own, other = incumbent.retrieve(**arguments), challenger.retrieve(**arguments)
    # A user who asks again gets the same list, until the next release.
    coins = trial.lots(2 * asked.n, user, incumbent.version, asked.context)
    item_ids, teams = interleave(incumbent, own.item_ids, other.item_ids, asked.n, coins)
    scores = [1 / rank for rank in range(1, len(item_ids) + 1)]
    is_cold = own.fallback and other.fallback
    return Answer(token_hex(12), incumbent, item_ids, scores, is_cold, trial, arm, teams)
