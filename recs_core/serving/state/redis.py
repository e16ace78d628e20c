"""Fresh events in Redis or Valkey, which any number of hosts may share."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from importlib.resources import files
from typing import Any

from pydantic_core import from_json, to_json
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError, ResponseError

from recs_core.errors import InputError
from recs_core.retriever.events import Event
from recs_core.serving.state import base
from recs_core.serving.state.base import FORMAT, EventStore, Posted, StoreError

_BY_USER, _ORDER, _DIGESTS = (
    f"{{recs-bench}}:{FORMAT}:{name}" for name in ("events", "order", "digests")
)
_ERASE_SECONDS, _WRITE_SECONDS, _READ_SECONDS = 600, 5, 0.5


class RedisStore(EventStore):
    def __init__(self, address: str) -> None:
        try:  # a write that is tried again might count twice
            self._client: Any = Redis.from_url(
                address, retry=Retry(NoBackoff(), 0), socket_timeout=None
            )
        except ValueError:
            raise InputError("the state's address must be like redis://HOST:6379/0.") from None
        self._add = self._client.register_script((files(__package__) / "add.lua").read_text())
        self._reading = asyncio.Lock()
        self._users: list[str] = []
        self._lookup: asyncio.Task[dict[str, bytes | None]] | None = None

    async def add(self, events: Sequence[Posted]) -> int:
        posted = [[each.user, to_json(each.event).decode(), each.digest or ""] for each in events]
        arguments: list[Any] = [to_json(posted), base.MOST_OF_A_USER, base.MOST_IN_ALL]
        added = self._add([_BY_USER, _ORDER, _DIGESTS], arguments)
        return int(await _within(_WRITE_SECONDS, added))

    async def of_user(self, user: str) -> list[Event]:
        """A command costs half as much as a request, so those that wait together share one."""
        self._users.append(user)
        self._lookup = self._lookup or asyncio.create_task(self._look_up())
        lines = (await asyncio.shield(self._lookup))[user]
        return list(map(Event._make, from_json(b"[%b]" % b",".join((lines or b"").splitlines()))))

    async def erase(self, users: Sequence[str]) -> int:
        """The server is asked to write its files again, since they hold what was deleted."""
        return int(await _within(_ERASE_SECONDS, self._erase(users)))

    async def _erase(self, users: Sequence[str]) -> int:
        gone = set(users)
        theirs = [e for e in await self._client.lrange(_ORDER, 0, -1) if from_json(e)[0] in gone]
        for entry in theirs:
            await self._client.lrem(_ORDER, 0, entry)
        await self._client.hdel(_BY_USER, *users)
        with suppress(ResponseError):  # a managed server may forbid it, or be at it already
            if (await self._client.info("persistence"))["aof_enabled"]:
                await self._client.bgrewriteaof()
        await self._client.aclose()
        return len(theirs)

    async def check(self) -> None:
        await _within(_READ_SECONDS, self._client.ping())

    async def _look_up(self) -> dict[str, bytes | None]:
        async with self._reading:
            users, self._users, self._lookup = self._users, [], None
            found = await _within(_READ_SECONDS, self._client.hmget(_BY_USER, users))
        return dict(zip(users, found, strict=True))


async def _within(seconds: float, command: Awaitable[Any]) -> Any:
    try:
        async with asyncio.timeout(seconds):
            return await command
    except (RedisError, OSError) as error:
        raise StoreError(f"Redis: {str(error) or 'it does not answer'}") from None
