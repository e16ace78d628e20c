"""Servers on loopback, and wrk as their load."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from time import sleep
from typing import NamedTuple

import psutil
import requests

from benchmarks import tables
from benchmarks.commands import THIS_CODE, Shell

_SCRIPT = """
wrk.method = "POST"
request = function()
  return wrk.format(nil, nil, nil, '{"user_id": "' .. math.random(USERS) .. '", "n": 100}')
end
done = function(summary, latency)
  local e = summary.errors
  print(string.format("figures %d %d %d %d %d", summary.requests, summary.duration,
    latency:percentile(50), latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


class Load(NamedTuple):
    requests: int
    microseconds: int
    p50: int
    p99: int
    errors: int

    @property
    def rate(self) -> float:
        return 1e6 * self.requests / self.microseconds


def ask_for_users(here: Shell, users: int) -> None:
    (here.folder / "requests.lua").write_text(_SCRIPT.replace("USERS", str(users)))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def server(here: Shell, *command: str) -> Iterator[tuple[str, psutil.Process]]:
    port = free_port()
    process = psutil.Popen(
        [sys.executable, "-m", *command, "--port", str(port)],
        cwd=here.folder,
        env=os.environ | {"PYTHONPATH": str(THIS_CODE)},
    )
    try:
        while health(url := f"http://127.0.0.1:{port}") is None:
            sleep(0.2)
        yield url, process
    finally:
        process.terminate()
        process.wait()


def health(url: str) -> str | None:
    with suppress(requests.ConnectionError), requests.Session() as session:
        session.trust_env = False
        answer = session.get(f"{url}/health")
        return None if answer.status_code == 503 else answer.text
    return None


def wrk(folder: Path, url: str, seconds: int) -> Load:
    command = ["wrk", "-t1", "-c8", f"-d{seconds}s", "--timeout=10s", "-s", "requests.lua", url]
    printed = subprocess.check_output(command, cwd=folder, text=True)
    load = Load(*map(int, re.findall(r"^figures (.*)", printed, re.M)[0].split()))
    if load.errors:
        raise SystemExit(printed)
    return load


def rates(here: Shell, urls: Mapping[str, str], first_over_each: bool) -> list[list[str]]:
    """For each, its rate, p50 and p99, and its share of the first one's rate, or the other way."""
    rounds = [[wrk(here.folder, each, 4) for each in urls.values()] for _ in range(5)]
    rows = []
    for name, loads in zip(urls, zip(*rounds, strict=True), strict=True):
        share = median(own.rate / lap[0].rate for lap, own in zip(rounds, loads, strict=True))
        share = 1 / share if first_over_each else share
        times = (median(getattr(each, p) for each in loads) / 1e6 for p in ("p50", "p99"))
        rate = f"{median(each.rate for each in loads):,.0f}"
        rows.append([name, rate, *map(tables.time, times), f"{share:.0%}" if rows else ""])
    return rows
