"""The output folder."""

import errno
import hashlib
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from recs_core.atomic import write_whole

HEADROOM = 16 << 20
"""Bytes that are left free, so that Dagster can still record that a run failed, and why."""


@dataclass(frozen=True)
class Folder:
    root: Path

    @property
    def database(self) -> Path:
        return self.root / "warehouse.duckdb"

    @property
    def receipt(self) -> Path:
        """What the database was built from."""
        return self.root / "warehouse.json"

    @property
    def published(self) -> Path:
        return self.root / "published"

    @property
    def history(self) -> Path:
        return self.root / "history"

    @property
    def artifacts(self) -> Path:
        return self.root / "artifacts"

    @property
    def dagster_home(self) -> Path:
        return self.root / "dagster"

    @property
    def remembered(self) -> Path:
        return self.root / "datasets.json"

    @property
    def erased(self) -> Path:
        return self.root / "erased.json"

    @property
    def lock(self) -> Path:
        return self.root / "run.lock"

    @property
    def alerts(self) -> Path:
        """Those that the webhook has yet to accept."""
        return self.root / "alerts"

    def identity(self) -> str:
        """What tells this folder from any other, a copy included, in a shared artifact store."""
        if not (path := self.root / "id").exists():
            write_whole(path, uuid4().hex.encode())
        return hashlib.sha256(path.read_bytes() + bytes(self.root)).hexdigest()[:16]

    def shorten(self, address: str) -> str:
        """An artifact's address as it is stored: relative if inside, so the folder can move."""
        return address.removeprefix(f"{self.root.as_posix()}/")

    def expand(self, address: str) -> str:
        return address if "://" in address else (self.root / address).as_posix()


def require_room(directory: Path, size: int = 0) -> None:
    disk = shutil.disk_usage(directory)
    if disk.total > 0 and disk.free < size + HEADROOM:  # some network mounts report no sizes
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(directory))


@contextmanager
def locked(folder: Folder) -> Iterator[None]:
    """Be the folder's only writer. The system frees the lock if this process dies."""
    from filelock import FileLock, Timeout  # slow to import, and readers never need it

    folder.root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.lock, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        logging.getLogger("recs_bench").info("Waiting for another run in %s to end.", folder.root)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def is_locked_by_another(folder: Folder) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(folder.lock, is_singleton=True).acquire(blocking=False):
            return False
    except Timeout:
        return True
