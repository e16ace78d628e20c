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
from benchmarks import shops, tables
from benchmarks.commands import FIRST_RELEASE, LAST_RELEASE, THIS_CODE, release, shell
from benchmarks.databases import measure as measure_databases
from benchmarks.live import measure as measure_live
from benchmarks.rules import measure as measure_rules
from benchmarks.serving import measure as measure_serving
from benchmarks.trials import measure as measure_trials
from benchmarks.vectors import indexed_requests, sequence_requests
from recs_core.data.interactions import Interactions
from recs_core.data.settings import LogSettings
from recs_core.reading.files import read_log
from recs_core.splits import SPLITS
from recs_core.splits.splitter import Splitter


class Log(NamedTuple):
    name: str
    path: Path
    split: str

    def run(self, code: Path = THIS_CODE) -> list[str]:
        """The command, with the ties and the lack of attributes that the first release has."""
        same = ["--ties", "item", "--items", "none", "--users", "none"] if code == THIS_CODE else []
        log = ["--data", str(self.path), "--name", self.name, "--split", self.split]
        return ["run", *log, "--suite", "reference", *same]


class Inputs(NamedTuple):
    movielens: list[Log]
    beauty: Path | None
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
            # A child's peak memory is never below its parent's, which hides that of these two.
            light = [here.measure("sql", "FROM recall"), here.measure("--help")]
        columns.append([*runs, *(tables.time(each.seconds) for each in light)])
    names = ["`run`", "`run` again, nothing changed", "`sql`", "`--help`"]
    header = ["`recs-bench`", *(log.name for log in inputs.movielens)]
    yield tables.table(header, map(list, zip(names, *columns, strict=True)))


_AUTO = """
    SELECT a.budget, r.recall, a.median_us / e.median_us
    FROM machine.current_latency AS a JOIN machine.current_latency AS e USING (budget)
    JOIN recall AS r ON (r.retriever, r.budget) = (a.retriever, a.budget)
    WHERE a.retriever = 'Auto' AND e.retriever = 'EASE' ORDER BY a.budget
"""


def full(inputs: Inputs) -> Iterator[str]:
    rows = []
    with release(FIRST_RELEASE) as old, shell() as scratch:
        logs = list(inputs.movielens)
        if inputs.beauty:  # the first release needs rows, and their order as times
            listed = read_log(str(inputs.beauty), LogSettings(ties="row")).rows.drop("value")
            plain = listed.cast({"user": pl.String, "item": pl.String, "time": pl.Datetime("ns")})
            plain.write_parquet(path := scratch.folder / "beauty.parquet")
            logs.append(Log("amazon-beauty", path, "leave-one-out"))
        for log in logs:
            runs, autos = [], []
            for code in (old, THIS_CODE):
                with shell(code) as here:
                    runs.append(here.measure(*log.run(code), "--suite", "full"))
                    autos.append(here.sql(_AUTO))
            ratio = runs[0].seconds / runs[1].seconds
            kept = [new[1] / before[1] for before, new in zip(*autos, strict=True)]
            rows.append(
                [
                    log.name,
                    *map(tables.cost, runs),
                    f"{ratio:.1f}×",
                    " ".join(f"{share:.1%}" for share in kept),
                    *(" ".join(f"{row[2]:.1f}" for row in auto) for auto in autos),
                ]
            )
    auto = ["`Auto`'s recall kept", "its cost in `EASE` requests, before", "now"]
    yield tables.table(["`--suite full`", FIRST_RELEASE, "now", "ratio", *auto], rows)


def defaults(inputs: Inputs) -> Iterator[str]:
    rows = []
    with release(LAST_RELEASE) as old:
        if inputs.retail:
            run = ("run", "--data", str(inputs.retail))
            settings = "[datasets.by-day]\nbinarize = true\nallow_repeats = true"
            with shell() as default, shell(settings=settings) as plain:
                ours = default.measure(*run)
                theirs = plain.measure(*run, "--suite", "reference", "--horizon", "7d")
            rows.append(("Online Retail", "the same backtest of `reference`", ours, theirs))
        with shell() as default, shell(old) as before:
            shops.write_parquet(log := default.folder / "log", 60_000, 60_000, 25)
            ours, theirs = (each.measure("run", "--data", str(log)) for each in (default, before))
        rows.append(("1.5 million rows, 60,000 items", f"no flags at {LAST_RELEASE}", ours, theirs))
    yield tables.table(
        ["log", "a run with no flags", "set against", "which takes", "ratio"],
        (
            [
                log,
                tables.cost(ours),
                other,
                tables.cost(theirs),
                f"{ours.seconds / theirs.seconds:.1f}×",
            ]
            for log, other, ours, theirs in rows
        ),
    )


_COSTS = """
    SELECT budget, cost, median_us
    FROM costs JOIN machine.current_latency USING (dataset, retriever, budget)
"""


def cost(inputs: Inputs) -> Iterator[str]:
    def correlation(cells: pl.DataFrame) -> float:
        return float(cells.select(pl.corr("cost", "median_us", method="spearman")).item())

    log = inputs.movielens[0]
    with shell() as here:
        here.measure("run", "--data", str(log.path), "--split", log.split, "--suite", "full")
        cells = pl.DataFrame(here.sql(_COSTS), ["budget", "cost", "median_us"], orient="row")
    lowest = min(map(correlation, cells.partition_by("budget")))
    rows = [[log.name, str(len(cells)), f"{correlation(cells):.2f}", f"{lowest:.2f}"]]
    header = ["`--suite full`", "cells", "rank correlation", "the lowest within one budget"]
    yield tables.table(header, rows)


def rows(_: Inputs) -> Iterator[str]:
    settings = """[datasets.demo]
        split = "cold-start"
        demo = { users = 200_000, items = 85_000, rows = 32_000_000 }"""
    runs = {}
    with release(FIRST_RELEASE) as old:
        for name, code in [(FIRST_RELEASE, old), ("now", THIS_CODE)]:
            with shell(code, settings) as here:
                runs[name] = here.measure("run")
    yield tables.stages(runs)
    yield f"The ratio is {runs[FIRST_RELEASE].seconds / runs['now'].seconds:.1f}×."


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
    with shell(settings=settings) as here:
        shops.write_parquet(here.folder / "log", 1_000_000, 1_000_000, 100)
        yield tables.stages({"100 million rows": here.measure("run")})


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
