"""Measure, and rewrite the measured sections of docs/performance.md."""

import re
from importlib.metadata import version
from pathlib import Path

import click
from threadpoolctl import threadpool_info

from benchmarks import sections
from benchmarks.sections import Inputs, Log
from recs_core.numerics.host import describe_host
from recs_core.reading.movielens import fetch

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
SECTIONS = (
    "commands",
    "full",
    "backtest",
    "scale",
    "serving",
    "exports",
    "live",
    "rules",
    "trials",
    "databases",
    "peers",
    "catalogues",
    "growth",
    "vectors",
)
_FILE = click.Path(exists=True, resolve_path=True, path_type=Path)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*SECTIONS, "past"]))
@click.option("--ml-1m", type=_FILE, help="A ratings.dat to use.")
@click.option("--retail", type=_FILE, help="Online Retail's folder `by-day`, for some sections.")
def main(names: tuple[str, ...], ml_1m: Path | None, retail: Path | None) -> None:
    small, large = fetch("ml-100k", print).ratings, ml_1m or fetch("ml-1m", print).ratings
    movielens = [
        Log("ml-100k", small, "cold-start"),
        Log(large.parent.name if ml_1m else "ml-1m", large, "leave-one-out"),
    ]
    host = describe_host()
    blas = next(pool["architecture"] for pool in threadpool_info() if pool["user_api"] == "blas")
    machine = (
        f"Measured on {host['cpu']}, {host['threads']} threads, {blas} BLAS kernels, "
        f"Python {host['python']}, Numba {version('numba')}."
    )
    for name in names or SECTIONS:
        text = "\n\n".join([machine, *getattr(sections, name)(Inputs(movielens, retail))])
        print(text, flush=True)
        section = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
        PAGE.write_text(section.sub(rf"\1{text}\n\2", PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
