"""Measure, and rewrite the measured sections of docs/performance.md."""

import re
import warnings
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import click
from threadpoolctl import threadpool_info

from assets.host import describe_host
from assets.sources.files import read_log
from assets.sources.movielens import fetch
from benchmarks import scale
from benchmarks.race import US, Result
from recs_core.data.interactions import Interactions
from recs_core.data.settings import LogSettings
from recs_core.splits import SPLITS
from recs_core.splits.splitter import Splitter

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
Logs = dict[str, tuple[Path, str]]


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(["peers", "commands", "scale"]))
@click.option("--ml-1m", type=click.Path(True, path_type=Path), help="A ratings.dat to use.")
def main(sections: tuple[str, ...], ml_1m: Path | None) -> None:
    large = ml_1m.resolve() if ml_1m else fetch("ml-1m", print).ratings
    logs = {
        "ml-100k": (fetch("ml-100k", print).ratings, "cold-start"),
        large.parent.name if ml_1m else "ml-1m": (large, "leave-one-out"),
    }
    writers = {"peers": _peers, "commands": _commands, "scale": _scale}
    host = describe_host()
    blas = next(pool["architecture"] for pool in threadpool_info() if pool["user_api"] == "blas")
    machine = (
        f"{host['cpu']}, {host['threads']} threads, {blas} BLAS kernels, Python {host['python']}"
    )
    for name in sections or writers:
        text = f"Measured on {machine}, Numba {version('numba')}.\n\n{writers[name](logs)}"
        section = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
        PAGE.write_text(section.sub(rf"\1{text}\n\2", PAGE.read_text("utf-8")), "utf-8")


def _peers(logs: Logs) -> str:
    from benchmarks.peers import Races

    warnings.simplefilter("ignore")
    peers = ", ".join(f"{name} {version(name)}" for name in ("skrecsys", "implicit", "ranx"))
    parts = [f"Peers: {peers}."]
    for name, (path, kind) in logs.items():
        rows = Interactions.from_rows(read_log(str(path), LogSettings()).rows)
        races = Races(Splitter(SPLITS.parse(kind)).split(rows), large=name != "ml-100k")
        header = ["job", "", "ours", "recall", "peers (recall, if it differs)", "ratio", "floor"]
        parts += [f"### {name}", _table(header, map(_row, races.all()))]
    return "\n\n".join(parts)


def _row(result: Result) -> list[str]:
    print(result, flush=True)
    ours = result.recall[US]
    peers = ", ".join(
        f"{name} {_time(seconds)}"
        + (f" ({result.recall[name]:.3f})" if abs(result.recall[name] - ours) >= 0.0005 else "")
        for name, seconds in result.seconds.items()
        if name != US
    )
    floor = f"{result.floor:g}×" if result.floor else ""
    floor += ", **missed**" if result.ratio < (result.floor or 0) else ""
    timed = [_time(result.seconds[US]), f"{ours:.3f}", peers, f"{result.ratio:.1f}×"]
    return [result.job, result.case, *timed, floor]


def _commands(logs: Logs) -> str:
    measured = [scale.whole_commands(name, *log) for name, log in logs.items()]
    # A child's peak memory is never below its parent's, which hides that of the light commands.
    rows = (
        [name, *(_cost(m[name]) if "`run" in name else _time(m[name].seconds) for m in measured)]
        for name in measured[0]
    )
    return _table(["`recs-bench`", *logs], rows)


def _scale(_: Logs) -> str:
    small, large = (scale.at_scale(*size) for size in scale.SIZES)
    rows = [
        [f"`{stage}`", f"{small.stages[stage]:.0f} s", f"{seconds:.0f} s"]
        for stage, seconds in large.stages.items()
        if seconds >= 1
    ]
    header = [
        "",
        *(f"{users:,} users, {count / 1e6:g} million rows" for users, count in scale.SIZES),
    ]
    return _table(header, [*rows, ["the whole command", _cost(small), _cost(large)]])


def _cost(measured: scale.Measured) -> str:
    return f"{_time(measured.seconds)}, {measured.gigabytes:.1f} GB"


def _time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.{0 if seconds * scale >= 100 else 1}f} {unit}"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


if __name__ == "__main__":
    main()
