"""Where fresh events are kept: in an SQLite file, or in Redis or Valkey for several hosts."""

from pathlib import Path

from recs_core.errors import InputError
from recs_core.extras import require
from recs_core.serving.state.base import EventStore
from recs_core.serving.state.sqlite import SqliteStore

_OF_REDIS = ("redis", "rediss", "unix")


def state_beside(folder: Path) -> str:
    """Where a folder's events are kept by default."""
    return f"{folder}.events.sqlite"


def open_store(address: str | Path) -> EventStore:
    """Nothing is made or reached until it is used."""
    scheme, is_url, _ = str(address).partition("://")
    if not is_url:
        return SqliteStore(Path(address).absolute())
    if scheme not in _OF_REDIS:
        raise InputError(f"the state is kept in a file or at redis://HOST, not at {scheme}://.")
    require("redis", "redis", "keeping the state in Redis or Valkey")
    from recs_core.serving.state.redis import RedisStore

    return RedisStore(str(address))
