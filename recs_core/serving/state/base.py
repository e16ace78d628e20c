"""What a store of fresh events does, and its limits."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from recs_core.data.sessions import GUEST
from recs_core.retriever.events import Event
from recs_core.retriever.id_index import as_written

FORMAT = 1
MOST_OF_A_USER = 100
MOST_IN_ALL = 1_000_000


class StoreError(Exception):
    """The store cannot be reached, read or written."""


class Posted(NamedTuple):
    user: str
    event: Event
    digest: str | None
    """Of its `event_id`."""


def user_key(user_id: object) -> str:
    """A retriever takes 7 for `7.0` if its log writes that, so the store does too."""
    return as_written(user_id).removesuffix(".0")


def events_key(user_id: object, session_id: object) -> str:
    """A guest's session may have the same number as some user."""
    return user_key(user_id) or GUEST + user_key(session_id)


def digest_of(event_id: object) -> str | None:
    if event_id is None:
        return None
    return hashlib.sha256(as_written(event_id).encode()).hexdigest()[:32]


class EventStore(ABC):
    """It keeps each user's latest events. Beyond its limits, those that came first go."""

    @abstractmethod
    async def add(self, events: Sequence[Posted]) -> int:
        """All of them or none, but for any whose digest it has had. Returns how many were new."""

    @abstractmethod
    async def of_user(self, user: str) -> list[Event]:
        """In the order in which they came."""

    @abstractmethod
    async def erase(self, users: Sequence[str]) -> int:
        """Returns how many events they had."""

    @abstractmethod
    async def check(self) -> None:
        """Raises `StoreError` if it would not take an event."""
