"""What each run recorded: one immutable JSON file for each dataset's results, and its timings."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from recs_core.atomic import write_whole
from recs_core.errors import check_format
from warehouse.storage.folder import Folder
from warehouse.storage.publications import DAMAGE

FORMAT = 1
RELEASES, TRIALS = "history.releases", "history.trials"


@dataclass(frozen=True)
class Record:
    run_id: str
    dataset: str
    trigger: str
    results_key: str
    tables: dict[str, list[dict[str, Any]]]
    """Rows for the warehouse's tables, by name. The record's own fields complete them."""
    hit_files: list[str] = field(default_factory=list)
    recorded_at: str = field(default_factory=lambda: f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}")
    version: str = field(default_factory=lambda: version("recs-bench"))

    @property
    def has_results(self) -> bool:
        return "history.recall" in self.tables

    @property
    def kind(self) -> str:
        if TRIALS in self.tables:  # one run may end a trial and begin another
            return f"trial-{self.tables[TRIALS][0]['outcome']}"
        if RELEASES in self.tables:
            return "release"
        return "results" if self.has_results else "timings"


def append(folder: Folder, record: Record) -> None:
    path = folder.history / record.dataset / f"{record.run_id}.{record.kind}.json"
    if read(path) is None:
        stored = replace(record, hit_files=list(map(folder.shorten, record.hit_files)))
        write_whole(path, json.dumps({"format": FORMAT, **asdict(stored)}).encode())


def record_files(folder: Folder, dataset: str = "*") -> list[Path]:
    return sorted(folder.history.glob(f"{dataset}/[!.]*.json"))


def read(path: Path) -> Record | None:
    """The record in a file, if it is whole."""
    with suppress(*DAMAGE):
        fields = json.loads(path.read_bytes())
        check_format(fields["format"], FORMAT, path)
        del fields["format"]
        return Record(**fields)
    return None


def records(folder: Folder, dataset: str = "*") -> list[Record]:
    """The whole records, oldest first."""
    stored = filter(None, map(read, record_files(folder, dataset)))
    found = (replace(each, hit_files=list(map(folder.expand, each.hit_files))) for each in stored)
    return sorted(found, key=lambda record: record.recorded_at)


def results(folder: Folder, dataset: str = "*") -> Iterator[Record]:
    """The records of results, newest first."""
    return (record for record in reversed(records(folder, dataset)) if record.has_results)
