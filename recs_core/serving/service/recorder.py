"""Writing each answer's record from a thread, so that no request waits for the disk.

A file must be whole whenever DuckDB opens it, and files should be few. So the latest one is
replaced by a longer one every few seconds, until it is full.
"""

import atexit
import threading
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from secrets import token_hex
from time import monotonic
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from recs_core.atomic import replacing
from recs_core.live.records import SCHEMA
from recs_core.progress import log
from recs_core.serving.service.watching import Watcher

_MOST_WAITING = 50_000
_FILE_ROWS = 5000
_LONGEST_PAUSE_SECONDS = 5
_AT_ONCE = 200
"""Turning records into a table holds the GIL, so requests get a turn after so many."""


class Recorder:
    def __init__(self, folder: Path, count_lost: Callable[[int], None]) -> None:
        self.problem: str | None = None
        self._folder = folder
        self._count_lost = count_lost
        self._waiting = deque[dict[str, Any]]()
        self._watcher = Watcher(self._write_if_due)
        self._writing = threading.Lock()
        self._file: Path | None = None
        self._due = 0.0
        atexit.register(self.write)

    def add(self, record: dict[str, Any]) -> None:
        self._watcher.start()
        if len(self._waiting) < _MOST_WAITING:
            self._waiting.append(record)
        else:
            self._count_lost(1)

    def write(self) -> None:
        """All that waits. What cannot be written is lost, and counted."""
        with self._writing:
            if not (count := len(self._waiting)):
                return
            sizes = (min(_AT_ONCE, count - start) for start in range(0, count, _AT_ONCE))
            parts = [[self._waiting.popleft() for _ in range(size)] for size in sizes]
            try:
                self._append([pa.Table.from_pylist(part, SCHEMA) for part in parts])
                self.problem = None
            except (OSError, pa.ArrowException) as error:
                if not self.problem:
                    log.warning("Records of answers are being lost: %s", error)
                self._file, self.problem = None, f"Records of answers are being lost: {error}"
                self._count_lost(count)

    def _write_if_due(self) -> None:
        if monotonic() >= self._due or len(self._waiting) >= _FILE_ROWS:
            self.write()

    def _append(self, tables: list[pa.Table]) -> None:
        now = datetime.now(UTC)
        day = self._folder / f"{now:%Y-%m-%d}"
        if (path := self._file) and path.parent == day and path.exists():
            tables.insert(0, pq.ParquetFile(path).read(use_threads=False).cast(SCHEMA))
        else:
            path = day / f"{now:%H%M%S}-{token_hex(4)}.parquet"
        table = pa.concat_tables(tables)
        with replacing(path) as scratch:
            pq.write_table(table, scratch, compression="zstd")
        self._file = path if len(table) < _FILE_ROWS else None
        self._due = monotonic() + _LONGEST_PAUSE_SECONDS * min(1, len(table) / 1000)
