import gc
import json
import os
import sys
from contextlib import chdir, nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, partial
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import dagster as dg
import numpy as np
import polars as pl
import pytest

from pipelines.cli import main
from pipelines.orchestration import running
from recs_core.reading import movielens
from recs_core.reading.demo import Demo

pytest_plugins = ["tests.workplace"]
_fetch = movielens.fetch
# PyTorch's idle threads would otherwise spin, and starve the tests that run beside it.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.pop("COLUMNS", None)
gc.set_threshold(100_000)  # as the command does, since a full collection walks every import


@pytest.fixture(scope="session", autouse=True)
def own_cache(pytestconfig):
    """Keep the download and the chart script between test runs, but out of the user's cache."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("RECS_BENCH_CACHE", str(pytestconfig.cache.mkdir("recs-bench")))
        yield


@pytest.fixture(scope="session")
def ml_100k():
    """The real u.data, from RECS_BENCH_DATA or the second source, and never from GroupLens."""
    return _fetch("ml-100k", print, grouplens=None).ratings


class Ended(NamedTuple):
    status: int
    out: str
    err: str


@dataclass
class Shell:
    """Runs `recs-bench` in a folder, in this process to spare the start-up.

    Dagster logs its runs in memory, which is seconds quicker than in the output folder. The tests
    that use a `Workplace` cover that instance.
    """

    folder: Path

    @cached_property
    def instance(self):
        return dg.DagsterInstance.ephemeral()

    def __call__(self, *arguments, status=0):
        out, err = (TextIOWrapper(BytesIO(), "utf-8", write_through=True) for _ in range(2))
        with (
            chdir(self.folder),
            redirect_stdout(out),
            redirect_stderr(err),
            patch.object(sys, "argv", ["recs-bench", *map(str, arguments)]),
            patch.object(movielens, "fetch", partial(_fetch, grouplens=None)),
            patch.object(running, "open_instance", lambda _: nullcontext(self.instance)),
            pytest.raises(SystemExit) as stop,
        ):
            main()
        ended = Ended(stop.value.code, *(each.buffer.getvalue().decode() for each in (out, err)))
        assert ended.status == status, ended.err
        return ended

    def sql(self, query, *flags):
        return json.loads(self("sql", query, "--format", "json", *flags).out)

    def check_results(self):
        """Of the latest run."""
        logs = self.instance.all_logs(self.instance.get_runs()[0].run_id)
        events = (entry.dagster_event for entry in logs if entry.dagster_event)
        kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION
        return [event.event_specific_data for event in events if event.event_type == kind]

    def write(self, name, text):
        (self.folder / name).write_text(text, "utf-8")


@pytest.fixture(scope="session")
def new_shell(tmp_path_factory):
    return lambda: Shell(tmp_path_factory.mktemp("project"))


@pytest.fixture
def shell(new_shell):
    return new_shell()


@pytest.fixture(scope="session")
def events():
    """A small log with user, item, value and time."""
    return Demo(users=120, items=90, rows=2_400).log()


@pytest.fixture(scope="session")
def orders():
    """Twelve weeks of a shop from Monday 2024-01-01, with regulars, newcomers and crazes."""
    random, rows = np.random.default_rng(0), []
    favourites = random.integers(150, size=(400, 6))
    for day in range(84):
        regulars = random.choice(120, 14, replace=False)
        for user in [*regulars, 120 + 3 * day, 121 + 3 * day, 122 + 3 * day]:
            craze = 150 + day // 7 + random.choice(6, 3, replace=False)
            own = random.choice(favourites[user], 4 if user < 120 else 0)
            moment = datetime(2024, 1, 1) + timedelta(day, int(random.integers(86_400)))
            country = "France" if user % 3 == 0 else "Spain"
            for item in [*own, *craze[: 1 if user < 120 else 3], random.integers(3)]:
                rows.append((str(user), str(item), moment, 1 + item % 5, 1 + user % 2, country))
    return pl.DataFrame(rows, ["user", "item", "time", "price", "units", "country"], orient="row")


@pytest.fixture(scope="session")
def products():
    """Of `orders`. Those from 170 on are never bought, and the last five come out after the log."""
    ids = np.arange(190)
    launches = [datetime(2025 if item >= 185 else 2023, 1, 1) for item in ids]
    aisles = [f"aisle {item % 7}|{'craze' if item >= 150 else 'staple'}" for item in ids]
    columns = {"item": ids, "name": [f"Product {item}" for item in ids], "tags": aisles}
    return pl.DataFrame(columns | {"list_price": 1.5 + ids % 20, "available_from": launches})


@pytest.fixture(scope="session")
def customers():
    ids = np.arange(2, 372)
    return pl.DataFrame(
        {"user": ids, "age": 18 + ids % 50, "plan": np.where(ids % 2, "free", "paid")}
    )
