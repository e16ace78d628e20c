"""The full suite's backtest of Online Retail."""

from pathlib import Path

from benchmarks import tables
from benchmarks.commands import Measured, Shell, shell

_SETTINGS = """[datasets.shop]
    path = '{}'
    filter = "Quantity > 0"
    allow_repeats = true
    binarize = true
    suite = "full"
    split = {{ kind = "time-cut", horizon = "7d", folds = 4, until = {} }}"""


def run(here: Shell, retail: Path, until: str = "2011-12-03") -> Measured:
    (here.folder / "benchmark.toml").write_text(_SETTINGS.format(retail, until))
    return here.measure("run", "--no-timing")


def measure(retail: Path) -> str:
    with shell() as here:
        first, next_fold = run(here, retail), run(here, retail, "2011-12-10")
    return tables.stages({"a first run": first, "a week later": next_fold})
