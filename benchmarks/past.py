"""Today's code against earlier releases. These figures are printed, and are kept nowhere."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from statistics import median

import recs_core
from benchmarks import backtests, tables
from benchmarks.commands import THIS_CODE, release, shell
from benchmarks.large_export import write_exports
from recs_core.serving.exports.folder import opened, write_export

_FIRST, _SECOND = "56fb9ba", "75cceef"
_RETRIEVERS = ("MostPopular", "BM25", "ItemKNN", "EASE", "BM25+EASE", "BM25+EASE+ItemKNN")
_AUTO = "SELECT recall FROM recall WHERE retriever = 'Auto' ORDER BY budget"


def measure(retail: Path | None) -> Iterator[str]:
    with release(_FIRST) as old:
        yield _requests(old)
    with release(_SECOND, "full") as old:
        yield _loading(old)
        if retail:
            yield _backtest(old, retail)


def _requests(old: Path) -> str:
    with shell(old) as before, shell() as now:
        before.measure("run", "--no-timing")
        for name in _RETRIEVERS:
            before.measure("export", "--retriever", name, "--to", f"all/{name}", "--benchmarked")
        laps = [
            [s.probe("requests", before.folder / "all") for s in (before, now)] for _ in range(7)
        ]
    rows = []
    for name in _RETRIEVERS:
        times = [median(lap[side][name] for lap in laps) for side in (0, 1)]
        rows.append([name, *map(tables.time, times), f"{times[0] / times[1]:.2f}×"])
    return tables.table(["one request on ml-100k", _FIRST, "now", "ratio"], rows)


def _loading(old: Path) -> str:
    with shell(old) as before, shell() as now:
        write_exports(now.folder)
        for name in ("small", "large"):
            _copy_in_format_2(now.folder / name, before.folder / name)
        found = [each.probe("loading", each.folder) for each in (before, now)]
    rows = ([name, *(f"{each[name]:.1f}" for each in found)] for name in found[0])
    return tables.table(["ten million users", _SECOND, "now"], rows)


def _copy_in_format_2(source: Path, target: Path) -> None:
    users = recs_core.load(source).user_ids.to_frame("id")
    with opened(source) as (index, files):
        others = [
            (name, partial(copyfileobj, f)) for name, f in files.items() if "users" not in name
        ]
        write_export(
            target, index | {"format": 2}, [("users.parquet", users.write_parquet), *others]
        )


def _backtest(old: Path, retail: Path) -> str:
    runs, recalls = {}, []
    for name, code in ((_SECOND, old), ("now", THIS_CODE)):
        with shell(code) as here:
            runs[name] = backtests.run(here, retail)
            recalls.append(here.sql(_AUTO))
    kept = " ".join(f"{now / before:.1%}" for (before,), (now,) in zip(*recalls, strict=True))
    return f"{tables.stages(runs)}\n\nAuto's recall, as a share of what it was: {kept}."
