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
import pyarrow.json as pj
import pyarrow.parquet as pq
from pydantic_core import to_json

from recs_core.atomic import replacing
from recs_core.live.records import LONGEST_PAUSE_SECONDS, SCHEMA, day_lock
from recs_core.progress import log
from recs_core.serving.service.watching import Watcher

_MOST_WAITING = 50_000
_FILE_ROWS = 5000
_AS_WAITING = pj.ParseOptions(SCHEMA.set(SCHEMA.names.index("time"), pa.field("time", pa.int64())))


class Recorder:
    def __init__(self, folder: Path, count_lost: Callable[[int], None]) -> None:
        self.problem: str | None = None
        self._folder = folder
        self._count_lost = count_lost
        self._waiting = deque[bytes]()
        """As JSON, which Arrow turns into a table without holding the GIL."""
        self._watcher = Watcher(self._write_if_due)
        self._writing = threading.Lock()
        self._file: Path | None = None
        self._due = 0.0
        atexit.register(self.write)

    def add(self, record: dict[str, Any]) -> None:
        self._watcher.start()
        if len(self._waiting) < _MOST_WAITING:
            self._waiting.append(to_json(record))
        else:
            self._count_lost(1)

    def write(self) -> None:
        """All that waits. What cannot be written is lost, and counted."""
        with self._writing:
            if not (count := len(self._waiting)):
                return
            lines = b"\n".join([self._waiting.popleft() for _ in range(count)])
            try:
                reading = pj.ReadOptions(use_threads=False, block_size=len(lines) + 1)
                self._append(
                    pj.read_json(pa.BufferReader(lines), reading, _AS_WAITING).cast(SCHEMA)
                )
                self.problem = None
            except (OSError, pa.ArrowException) as error:
                if not self.problem:
                    log.warning("Records of answers are being lost: %s", error)
                self._file, self.problem = None, f"Records of answers are being lost: {error}"
                self._count_lost(count)

    def _write_if_due(self) -> None:
        if monotonic() >= self._due or len(self._waiting) >= _FILE_ROWS:
            self.write()

    def _append(self, table: pa.Table) -> None:
        now = datetime.now(UTC)
        day = self._folder / f"{now:%Y-%m-%d}"
        day.mkdir(parents=True, exist_ok=True)
        with day_lock(day):
            if (path := self._file) and path.parent == day and path.exists():
                earlier = pq.ParquetFile(path).read(use_threads=False).cast(SCHEMA)
                table = pa.concat_tables([earlier, table])
            else:
                path = day / f"{now:%H%M%S}-{token_hex(4)}.parquet"
            with replacing(path) as scratch:
                pq.write_table(table, scratch, compression="zstd")
        self._file = path if len(table) < _FILE_ROWS else None
        self._due = monotonic() + LONGEST_PAUSE_SECONDS * min(1, len(table) / 1000)
