"""The HTTP service under wrk, and an export of a million users."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from timeit import repeat

import psutil

import recs_core
from benchmarks import shops, tables
from benchmarks.commands import Shell, shell
from benchmarks.load import ask_for_users, health, rates, server, wrk
from recs_core.serving.exports.folder import copy_export

_USERS, _JUDGED = 1_000_000, 200_000
_SETTINGS = f"""suite = "none"
    budgets = [100]
    generators = {{ BM25 = {{}} }}
    datasets.shop = {{ path = "log", split = "leave-one-out", sample_users = {_JUDGED} }}"""


def measure() -> Iterator[str]:
    with shell(settings=_SETTINGS) as here:
        shops.write_parquet(here.folder / "log", _USERS, 100_000, 12)
        ask_for_users(here, _USERS)
        here.measure("run", "--no-timing")
        here.measure("export", "--retriever", "BM25", "--to", "first", "--benchmarked")
        for name in ("second", "served"):
            here.measure("export", "--retriever", "BM25", "--to", name)
        yield _batch(here)
        ours = server(here, "pipelines", "serve", "served")
        constant = server(here, "uvicorn", "benchmarks.constant:app", "--no-access-log")
        with ours as (url, process), constant as (peer, _):
            yield _rates(here, url, peer)
            yield _reloads(here, url, process)


def _batch(here: Shell) -> str:
    retriever = recs_core.load(here.folder / "first")
    users = [user for (user,) in here.sql("SELECT user_id FROM user_recall")]
    retriever.retrieve_many(users[:10], 100)
    asset = here.measure("run", "--no-timing", "--force").stages["rankings"]
    many = min(repeat(partial(retriever.retrieve_many, users, 100), number=1, repeat=2))
    return (
        f"For {len(users):,} users, "
        f"`retrieve_many` takes {tables.time(many)} and the asset `rankings` {tables.time(asset)}, "
        f"a ratio of {many / asset:.2f}."
    )


def _rates(here: Shell, url: str, peer: str) -> str:
    urls = {
        "`recs-bench serve`": f"{url}/retrieve",
        "a constant list, by Starlette's `JSONResponse`": f"{peer}/usual",
        "a constant list, by our JSON encoder": f"{peer}/with_our_encoder",
    }
    rows = rates(here, urls, first_over_each=True)
    return tables.table(["", "requests a second", "p50", "p99", "ours, as a share"], rows)


def _reloads(here: Shell, url: str, process: psutil.Process) -> str:
    """At least 50,000 requests for each version, which is swapped in under load."""
    sizes, total = [], 0
    with ThreadPoolExecutor(1) as pool:
        for number in range(20):
            before, done = health(url), 0
            source = here.folder / ("first", "second")[number % 2]
            swap = pool.submit(copy_export, source, here.folder / "served")
            while done < 50_000 or not swap.done() or health(url) == before:
                done += wrk(here.folder, f"{url}/retrieve", 2).requests
            sizes.append(process.memory_info().rss / 1e6)
            total += done
    shown = ", ".join(f"{sizes[at - 1]:,.0f}" for at in (2, 5, 10, 15, 20))
    return (
        f"Over {total:,} requests and 20 reloads, no request fails. After reloads 2, 5, 10, 15 and "
        f"20, the process holds {shown} MB."
    )
