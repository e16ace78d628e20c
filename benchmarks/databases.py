"""Reading a log from PostgreSQL, against its COPY to a file and reading that."""

import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import polars as pl

from benchmarks import shops, tables
from benchmarks.load import free_port
from tests.postgres import postgres

_READ = """
import sys
from recs_core.data.settings import LogSettings
from recs_core.reading.addresses import checksums
from recs_core.reading.files import read_log
from recs_core.reading.queries.snapshot import one_snapshot
with one_snapshot():
    checksums(sys.argv[1])
    assert len(read_log(sys.argv[1], LogSettings()).rows) == 10_000_000
print(next(l for l in open("/proc/self/status") if l.startswith("VmHWM")).split()[1])
"""


def measure() -> str:
    with postgres(free_port()) as server, TemporaryDirectory() as folder:
        log = pl.concat(shops.batches(500_000, 100_000, 20))
        ids = [
            (letter + pl.col(role).cast(str)).alias(role)
            for letter, role in (("u", "user"), ("i", "item"))
        ]
        server.write("orders", log.with_columns(*ids, pl.from_epoch("time")))
        server.execute("VACUUM ANALYZE orders")
        copy = Path(folder, "orders.csv")
        dump = ["psql", server.address, "-qc", rf"\copy orders TO '{copy}' CSV HEADER"]
        rounds = [
            (_read(f"{server.address}#table=orders"), _read(str(copy), dump)) for _ in range(3)
        ]
    (ours, our_peak), (theirs, their_peak) = (
        map(median, zip(*own, strict=True)) for own in zip(*rounds, strict=True)
    )
    rows = [
        ["from PostgreSQL", tables.time(ours), f"{our_peak:,.0f} MB"],
        ["`COPY` to a CSV file, and reading that", tables.time(theirs), f"{their_peak:,.0f} MB"],
        ["ratio", f"{ours / theirs:.2f}×", f"{our_peak / their_peak:.2f}×"],
    ]
    return tables.table(["ten million rows", "time", "peak memory"], rows)


def _read(address: str, first: list[str] | None = None) -> tuple[float, float]:
    """Seconds and megabytes, in a process of its own."""
    started = perf_counter()
    if first:
        subprocess.run(first, check=True)
    kilobytes = subprocess.check_output([sys.executable, "-c", _READ, address])
    return perf_counter() - started, int(kilobytes) / 1000
