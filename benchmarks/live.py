"""What fresh events, records and trials take from the HTTP rate."""

import asyncio
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from time import time_ns

from benchmarks import shops, tables
from benchmarks.commands import Shell, shell
from benchmarks.load import ask_for_users, free_port, rates, server
from recs_core.numerics.parallel import spans
from recs_core.retriever.events import Event
from recs_core.serving.state import open_store
from recs_core.serving.state.base import Posted

_USERS, _ITEMS, _EVENTS = 100_000, 20_000, 3
_SETTINGS = """suite = "none"
    budgets = [100]
    generators = { BM25 = {}, ItemKNN = {} }
    datasets.shop = { path = "log", split = "leave-one-out", sample_users = 1000 }"""


def measure() -> str:
    with shell(settings=_SETTINGS) as here, ExitStack() as stack:
        shops.write_parquet(here.folder / "log", _USERS, _ITEMS, 12)
        ask_for_users(here, _USERS)
        here.measure("run", "--no-timing")
        here.measure("export", "--retriever", "BM25", "--to", "served")
        here.measure("export", "--retriever", "ItemKNN", "--to", "challenger")
        redis = stack.enter_context(_redis(here))
        flags: dict[str, list[str]] = {"plain": []}
        for who, every in (("a tenth of the users have", 10), ("every user has", 1)):
            stores = {"SQLite": str(here.folder / f"{every}.sqlite"), "Redis": f"{redis}/{every}"}
            for name, address in stores.items():
                asyncio.run(_fill(address, range(0, _USERS, every)))
                flags[f"{name}: {who} {_EVENTS} events"] = ["--state", address]
        flags["`--log`"] = ["--log", "records"]
        for method in ("split", "interleave"):
            trial = ["--challenger", "challenger", "--trial", method]
            flags[f"`--log` and `--trial {method}`"] = ["--log", method, *trial]
        urls = {}
        for name, own in flags.items():
            url, _ = stack.enter_context(server(here, "pipelines", "serve", "served", *own))
            urls[name] = f"{url}/retrieve"
        rows = rates(here, urls, first_over_each=False)
    return tables.table(["", "requests a second", "p50", "p99", "of the first row's rate"], rows)


@contextmanager
def _redis(here: Shell) -> Iterator[str]:
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port := free_port())]
    with subprocess.Popen([*command, "--save", ""], cwd=here.folder, stdout=subprocess.PIPE) as own:
        next(line for line in own.stdout or () if b"Ready to accept" in line)
        try:
            yield f"redis://127.0.0.1:{port}"
        finally:
            own.kill()


async def _fill(address: str, users: range) -> None:
    store = open_store(address)
    events = [
        Posted(str(user), Event(str((7 * user + at) % _ITEMS), time_ns()), None)
        for user in users
        for at in range(_EVENTS)
    ]
    for span in spans(len(events), 1000):
        await store.add(events[span])
