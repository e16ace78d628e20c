"""The record of one answer, as the service writes it to Parquet."""

from pathlib import Path

import pyarrow as pa
from filelock import FileLock

FORMAT = 1
LONGEST_PAUSE_SECONDS = 5
"""For so long, a service may hold a record before it writes it."""

SCHEMA = pa.schema(
    {
        "request_id": pa.string(),
        "time": pa.timestamp("us"),
        "user_id": pa.string(),
        "session_id": pa.string(),
        "placement": pa.string(),
        "version": pa.string(),
        "retriever": pa.string(),
        "with_ranker": pa.bool_(),
        "fallback": pa.bool_(),
        "n": pa.int32(),
        "context": pa.list_(pa.string()),
        "item_ids": pa.list_(pa.string()),
        # These are null outside a trial.
        "trial": pa.string(),
        "method": pa.string(),
        "incumbent": pa.string(),
        "challenger": pa.string(),
        "share": pa.float64(),
        "arm": pa.string(),
        "teams": pa.list_(pa.int8()),
    },
    {"format": str(FORMAT)},
)


def day_lock(folder: Path) -> FileLock:
    """Whoever replaces a file of that day holds it, so that no erased record comes back."""
    return FileLock(folder / ".lock")
