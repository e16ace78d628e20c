"""A service's use of its store. A request is answered whether or not the store is up."""

from collections.abc import Sequence
from time import monotonic, time_ns

from recs_core.progress import log
from recs_core.retriever.events import Event
from recs_core.retriever.id_index import as_written
from recs_core.serving.service.api import PostedEvent
from recs_core.serving.state.base import EventStore, Posted, StoreError, digest_of, events_key

_PAUSE_SECONDS = 1
"""After a failed look-up, so that a store which hangs holds up few requests."""


class FreshEvents:
    def __init__(self, store: EventStore) -> None:
        self._store = store
        self._paused_until = 0.0
        self._problem: str | None = None

    async def add(self, events: Sequence[PostedEvent]) -> int:
        """Returns how many were new, or raises `StoreError`."""
        now = time_ns()
        try:
            added = await self._store.add([_posted(each, now) for each in events])
        except StoreError as error:
            self._report(error)
            raise
        self._paused_until, self._problem = 0, None
        return added

    async def of_user(self, user_id: object, session_id: object) -> list[Event] | None:
        """None while the store is down."""
        if monotonic() < self._paused_until:
            return None
        try:
            return await self._store.of_user(events_key(user_id, session_id))
        except StoreError as error:
            self._paused_until = monotonic() + _PAUSE_SECONDS
            self._report(error)
            return None

    async def is_up(self) -> bool:
        try:
            await self._store.check()
        except StoreError:
            return False
        return True

    def _report(self, error: StoreError) -> None:
        if self._problem != str(error):
            log.warning("The store of fresh events is down: %s", error)
        self._problem = str(error)


def _posted(given: PostedEvent, now: int) -> Posted:
    time = now if given.time is None else round(given.time * 1e6) * 1000
    event = Event(as_written(given.item_id), time, given.value or 1.0)
    return Posted(events_key(given.user_id, given.session_id), event, digest_of(given.event_id))
