"""Fresh events in a file that one host's workers share. It is made at the first event."""

import asyncio
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from recs_core.errors import InputError, check_format
from recs_core.retriever.events import Event
from recs_core.serving.state import base
from recs_core.serving.state.base import FORMAT, EventStore, Posted, StoreError

_FAILURES = (sqlite3.Error, OSError, InputError)
_WRITE_SECONDS, _READ_SECONDS = 5, 0.05
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS events (number INTEGER PRIMARY KEY, user, item, time, value);
    CREATE INDEX IF NOT EXISTS of_user ON events (user);
    CREATE TABLE IF NOT EXISTS digests (number INTEGER PRIMARY KEY, digest UNIQUE);
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""
_OF_USER = "SELECT item, time, value FROM events WHERE user = ? ORDER BY number"
_TRIM_USER = """
    DELETE FROM events WHERE number IN (
        SELECT number FROM events WHERE user = ? ORDER BY number DESC LIMIT -1 OFFSET ?
    )
"""
_TRIM = "DELETE FROM {0} WHERE number <= (SELECT max(number) FROM {0}) - ?"


class SqliteStore(EventStore):
    """A read takes microseconds, so it stays on the event loop. A write waits for the disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._reader: tuple[object, sqlite3.Connection] | None = None

    async def add(self, events: Sequence[Posted]) -> int:
        try:
            return await asyncio.to_thread(self._add, events)
        except _FAILURES as error:
            raise self._failed(error) from None

    async def of_user(self, user: str) -> list[Event]:
        try:
            db = self._for_reading()
            return list(map(Event._make, db.execute(_OF_USER, [user]))) if db else []
        except _FAILURES as error:
            raise self._failed(error) from None

    async def erase(self, users: Sequence[str]) -> int:
        if not self._path.exists():
            return 0
        try:
            with closing(sqlite3.connect(self._path, _WRITE_SECONDS)) as db:
                if not self._has_tables(db):
                    return 0
                with db:
                    gone = db.executemany("DELETE FROM events WHERE user = ?", zip(users)).rowcount
                wipe_deleted(db)
        except _FAILURES as error:
            raise self._failed(error) from None
        return gone

    async def check(self) -> None:
        await self.of_user("")
        nearest = next(each for each in (self._path, *self._path.parents) if each.exists())
        if not os.access(nearest, os.W_OK):
            raise self._failed("it cannot be written")

    def _add(self, events: Sequence[Posted]) -> int:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self._path, _WRITE_SECONDS)) as db:
            if not self._has_tables(db):
                db.executescript(_SCHEMA)
            with db:
                db.execute("BEGIN IMMEDIATE")
                new = [(each.user, *each.event) for each in events if _is_new(db, each.digest)]
                db.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", new)
                users = {each.user for each in events}
                db.executemany(_TRIM_USER, [(user, base.MOST_OF_A_USER) for user in users])
                for table in ("events", "digests"):
                    db.execute(_TRIM.format(table), [base.MOST_IN_ALL])
        return len(new)

    def _for_reading(self) -> sqlite3.Connection | None:
        """A connection outlasts neither a fork nor its file."""
        try:
            opened = (os.getpid(), self._path.stat().st_ino)
        except FileNotFoundError:
            return None
        if not self._reader or self._reader[0] != opened:
            db = sqlite3.connect(self._path, _READ_SECONDS, check_same_thread=False)
            self._reader = (opened, db) if self._has_tables(db) else None
        return self._reader[1] if self._reader else None

    def _has_tables(self, db: sqlite3.Connection) -> bool:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        check_format(version, FORMAT, self._path)
        return bool(version)

    def _failed(self, cause: object) -> StoreError:
        return StoreError(f"{self._path.name}: {cause}")


def wipe_deleted(db: sqlite3.Connection) -> None:
    """Deleted rows linger in free pages, and in the write-ahead log."""
    db.execute("VACUUM")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("a reader keeps its write-ahead log from being emptied")


def _is_new(db: sqlite3.Connection, digest: str | None) -> bool:
    insert = "INSERT OR IGNORE INTO digests VALUES (NULL, ?)"
    return digest is None or db.execute(insert, [digest]).rowcount == 1
