"""The HTTP service under wrk, and an export of a million users."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from time import sleep
from timeit import repeat
from typing import NamedTuple

import psutil
import requests

import recs_core
from benchmarks import shops, tables
from benchmarks.commands import THIS_CODE, Shell, shell
from recs_core.serving.exports.folder import copy_export

_USERS, _JUDGED = 1_000_000, 200_000
_SETTINGS = f"""suite = "none"
    budgets = [100]
    generators = {{ BM25 = {{}} }}
    datasets.shop = {{ path = "log", split = "leave-one-out", sample_users = {_JUDGED} }}"""
_SCRIPT = f"""
wrk.method = "POST"
request = function()
  return wrk.format(nil, nil, nil, '{{"user_id": "' .. math.random({_USERS}) .. '", "n": 100}}')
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


def measure() -> Iterator[str]:
    with shell(settings=_SETTINGS) as here:
        shops.write_parquet(here.folder / "log", _USERS, 100_000, 12)
        (here.folder / "requests.lua").write_text(_SCRIPT)
        here.measure("run", "--no-timing")
        here.measure("export", "--retriever", "BM25", "--to", "first", "--benchmarked")
        for name in ("second", "served"):
            here.measure("export", "--retriever", "BM25", "--to", name)
        yield _batch(here)
        ours = _server(here, "pipelines", "serve", "served")
        constant = _server(here, "uvicorn", "benchmarks.constant:app", "--no-access-log")
        with ours as (url, process), constant as (peer, _):
            yield _rates(here, url, peer)
            yield _reloads(here, url, process)


def _batch(here: Shell) -> str:
    loading = min(repeat(partial(recs_core.load, here.folder / "first"), number=1, repeat=3))
    retriever = recs_core.load(here.folder / "first")
    users = [user for (user,) in here.sql("SELECT user_id FROM user_recall")]
    retriever.retrieve_many(users[:10], 100)
    asset = here.measure("run", "--no-timing", "--force").stages["rankings"]
    many = min(repeat(partial(retriever.retrieve_many, users, 100), number=1, repeat=2))
    return (
        f"`load` takes {tables.time(loading)}. "
        f"For {len(users):,} users, "
        f"`retrieve_many` takes {tables.time(many)} and the asset `rankings` {tables.time(asset)}, "
        f"a ratio of {many / asset:.2f}."
    )


@contextmanager
def _server(here: Shell, *command: str) -> Iterator[tuple[str, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = psutil.Popen(
        [sys.executable, "-m", *command, "--port", str(port)],
        cwd=here.folder,
        env=os.environ | {"PYTHONPATH": str(THIS_CODE)},
    )
    try:
        while _health(url := f"http://127.0.0.1:{port}") is None:
            sleep(0.2)
        yield url, process
    finally:
        process.terminate()
        process.wait()


def _health(url: str) -> str | None:
    with suppress(requests.ConnectionError), requests.Session() as session:
        session.trust_env = False
        answer = session.get(f"{url}/health")
        return None if answer.status_code == 503 else answer.text
    return None


def _wrk(folder: Path, url: str, seconds: int) -> Load:
    command = ["wrk", "-t1", "-c8", f"-d{seconds}s", "--timeout=10s", "-s", "requests.lua", url]
    printed = subprocess.check_output(command, cwd=folder, text=True)
    load = Load(*map(int, re.findall(r"^figures (.*)", printed, re.M)[0].split()))
    if load.errors:
        raise SystemExit(printed)
    return load


def _rates(here: Shell, url: str, peer: str) -> str:
    urls = {
        "`recs-bench serve`": f"{url}/retrieve",
        "a constant list, by Starlette's `JSONResponse`": f"{peer}/usual",
        "a constant list, by our JSON encoder": f"{peer}/with_our_encoder",
    }
    rounds = [[_wrk(here.folder, each, 4) for each in urls.values()] for _ in range(5)]
    rows = []
    for name, loads in zip(urls, zip(*rounds, strict=True), strict=True):
        share = median(lap[0].rate / own.rate for lap, own in zip(rounds, loads, strict=True))
        times = (median(getattr(each, p) for each in loads) / 1e6 for p in ("p50", "p99"))
        rate = f"{median(each.rate for each in loads):,.0f}"
        rows.append([name, rate, *map(tables.time, times), f"{share:.0%}" if rows else ""])
    return tables.table(["", "requests a second", "p50", "p99", "ours, as a share"], rows)


def _reloads(here: Shell, url: str, process: psutil.Process) -> str:
    """At least 50,000 requests for each version, which is swapped in under load."""
    sizes, total = [], 0
    with ThreadPoolExecutor(1) as pool:
        for number in range(20):
            before, done = _health(url), 0
            source = here.folder / ("first", "second")[number % 2]
            swap = pool.submit(copy_export, source, here.folder / "served")
            while done < 50_000 or not swap.done() or _health(url) == before:
                done += _wrk(here.folder, f"{url}/retrieve", 2).requests
            sizes.append(process.memory_info().rss / 1e6)
            total += done
    shown = ", ".join(f"{sizes[at - 1]:,.0f}" for at in (2, 5, 10, 15, 20))
    return (
        f"Over {total:,} requests and 20 reloads, no request fails. After reloads 2, 5, 10, 15 and "
        f"20, the process holds {shown} MB."
    )
