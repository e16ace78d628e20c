"""The Markdown of docs/performance.md."""

from collections.abc import Iterable

from benchmarks.commands import Measured
from benchmarks.race import US, Result


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def races(results: Iterable[Result]) -> str:
    header = ["job", "", "ours", "recall", "peers (recall, if it differs)", "ratio"]
    return table(header, map(_race, results))


def _race(result: Result) -> list[str]:
    print(result, flush=True)
    ours = result.recall[US]
    peers = ", ".join(
        f"{name} {time(seconds)}"
        + (f" ({result.recall[name]:.3f})" if abs(result.recall[name] - ours) >= 0.0005 else "")
        for name, seconds in result.seconds.items()
        if name != US
    )
    timed = [time(result.seconds[US]), f"{ours:.3f}", peers, f"{result.ratio:.2f}×"]
    return [result.job, result.case, *timed]


def stages(runs: dict[str, Measured]) -> str:
    slow = (stage for stage, seconds in list(runs.values())[-1].stages.items() if seconds >= 1)
    rows = [[f"`{s}`", *(f"{run.stages.get(s, 0):.0f} s" for run in runs.values())] for s in slow]
    return table(["", *runs], [*rows, ["the whole command", *map(cost, runs.values())]])


def cost(measured: Measured) -> str:
    return f"{time(measured.seconds)}, {measured.gigabytes:.1f} GB"


def time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.{0 if seconds * scale >= 100 else 1}f} {unit}"
