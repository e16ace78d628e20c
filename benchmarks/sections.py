"""One function for each measured section of docs/performance.md."""

import warnings
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from timeit import repeat
from typing import NamedTuple

import polars as pl

import recs_core
from benchmarks import backtests, large_export, shops, tables
from benchmarks.commands import shell
from benchmarks.databases import measure as measure_databases
from benchmarks.live import measure as measure_live
from benchmarks.past import measure as measure_past
from benchmarks.rules import measure as measure_rules
from benchmarks.serving import measure as measure_serving
from benchmarks.trials import measure as measure_trials
from benchmarks.vectors import indexed_requests, sequence_requests
from recs_core.data.interactions import Interactions
from recs_core.data.settings import LogSettings
from recs_core.limits import memory_limit
from recs_core.reading.files import read_log
from recs_core.splits import SPLITS
from recs_core.splits.splitter import Splitter


class Log(NamedTuple):
    name: str
    path: Path
    split: str

    def run(self) -> list[str]:
        """The command, under the published protocol."""
        plain = ["--suite", "reference", "--ties", "item", "--items", "none", "--users", "none"]
        return ["run", "--data", str(self.path), "--name", self.name, "--split", self.split, *plain]


class Inputs(NamedTuple):
    movielens: list[Log]
    retail: Path | None


def peers(inputs: Inputs) -> Iterator[str]:
    from benchmarks.peers import Races

    warnings.simplefilter("ignore")
    yield f"Peers: {', '.join(f'{p} {version(p)}' for p in ('skrecsys', 'implicit', 'ranx'))}."
    for name, path, kind in inputs.movielens:
        rows = Interactions.from_rows(read_log(str(path), LogSettings()).rows)
        yield f"### {name}"
        yield tables.races(
            Races(Splitter(SPLITS.parse(kind)).split(rows)).on_movielens(name != "ml-100k")
        )


def catalogues(_: Inputs) -> Iterator[str]:
    from benchmarks.peers import Races

    warnings.simplefilter("ignore")
    for items in (150_000, 1_000_000):
        splitter = Splitter(SPLITS.parse("leave-one-out"), sample_users=5000)
        races = Races(splitter.split(shops.sparse_rows(items)), ["ItemKNN"], depth=100)
        yield f"### {items:,} items"
        yield tables.races(races.on_large_catalogue())


def growth(_: Inputs) -> Iterator[str]:
    def seconds(generator: str, items: int) -> float:
        settings = {"suite": "none", "budgets": [100], "generators": {generator: {}}}
        settings |= {"allow_repeats": False, "binarize": False}
        log = shops.sparse_log(items)
        run = partial(recs_core.benchmark, log, split="leave-one-out", **settings)  # type: ignore[arg-type]
        return min(repeat(run, number=1, repeat=2))

    sizes, rows = (15_000, 150_000, 1_500_000), []
    for generator in ("ItemKNN", "MostPopular"):
        times = [seconds(generator, items) for items in sizes]
        steps = (f"{b / a:.1f}×" for a, b in pairwise(times))
        rows.append([generator, *map(tables.time, times), *steps])
    yield tables.table(["", *(f"{n:,} items" for n in sizes), "first step", "second step"], rows)


def vectors(inputs: Inputs) -> Iterator[str]:
    log = inputs.movielens[-1]
    yield sequence_requests(log.name, log.path)
    yield indexed_requests(300_000)


def commands(inputs: Inputs) -> Iterator[str]:
    columns = []
    for log in inputs.movielens:
        with shell() as here:
            here.measure(*log.run(), "--out", "compiled")
            runs = [tables.cost(here.measure(*log.run())) for _ in range(2)]
            light = [here.measure("sql", "FROM recall"), here.measure("--help")]
        columns.append([*runs, *(tables.time(each.seconds) for each in light)])
    names = ["`run`", "`run` again, nothing changed", "`sql`", "`--help`"]
    header = ["`recs-bench`", *(log.name for log in inputs.movielens)]
    yield tables.table(header, map(list, zip(names, *columns, strict=True)))


def backtest(inputs: Inputs) -> Iterator[str]:
    yield backtests.measure(inputs.retail) if inputs.retail else "It needs `--retail`."


_AUTO = """
    SELECT a.median_us / e.median_us
    FROM machine.current_latency AS a JOIN machine.current_latency AS e USING (budget)
    WHERE a.retriever = 'Auto' AND e.retriever = 'EASE' AND budget = 100
"""
_COSTS = """
    SELECT budget, cost, median_us
    FROM costs JOIN machine.current_latency USING (dataset, retriever, budget)
"""


def full(inputs: Inputs) -> Iterator[str]:
    log = inputs.movielens[0]
    with shell() as here:
        run = here.measure(*log.run(), "--suite", "full")
        ((auto,),) = here.sql(_AUTO)
        cells = pl.DataFrame(here.sql(_COSTS), ["budget", "cost", "median_us"], orient="row")
    correlation = cells.select(pl.corr("cost", "median_us", method="spearman")).item()
    header = ["log", "`--suite full`", "`Auto` in `EASE` requests", "counted cost against latency"]
    yield tables.table(header, [[log.name, tables.cost(run), f"{auto:.1f}", f"{correlation:.2f}"]])


def scale(_: Inputs) -> Iterator[str]:
    settings = """suite = "none"
        budgets = [10, 20, 50, 100, 200]
        generators = { BM25 = {}, ItemKNN = {}, RP3Beta = {}, MostPopular = {} }
        [datasets.shop]
        path = "log"
        sample_users = 50_000
        split = "time-cut"
        allow_repeats = false
        binarize = false"""
    runs = {}
    for millions in (100, 400):
        with shell(settings=settings) as here:
            shops.write_parquet(here.folder / "log", millions * 10_000, 1_000_000, 100)
            runs[f"{millions} million rows"] = here.measure("run", "--no-timing")
    yield f"The runs were allowed {memory_limit() / 1e9:.0f} GB."
    yield tables.stages(runs)


def exports(_: Inputs) -> Iterator[str]:
    yield large_export.measure()


def past(inputs: Inputs) -> Iterator[str]:
    return measure_past(inputs.retail)


def serving(_: Inputs) -> Iterator[str]:
    return measure_serving()


def live(_: Inputs) -> Iterator[str]:
    yield measure_live()


def rules(inputs: Inputs) -> Iterator[str]:
    yield measure_rules(inputs.retail)


def trials(inputs: Inputs) -> Iterator[str]:
    yield measure_trials(inputs.retail) if inputs.retail else "It needs `--retail`."


def databases(_: Inputs) -> Iterator[str]:
    yield measure_databases()
