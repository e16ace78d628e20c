"""The reference suite on generated data of ml-32m's shape, and on a tenth of its users."""

import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

SIZES = [(20_000, 3_200_000), (200_000, 32_000_000)]
ITEMS = 85_000


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    stages: dict[str, float]


def measure(folder: Path, *arguments: str) -> Measured:
    """The wall time and peak memory of one whole command, and the time of each kind of step."""
    started = perf_counter()
    command = [sys.executable, "-m", "pipelines", *arguments]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        log = process.stderr.read() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
    if status:
        raise SystemExit(log)
    stages: Counter[str] = Counter()
    for step, seconds in re.findall(r"^[\w-]+/(models/EASE|\w+)\S* \(([\d.]+) s\)$", log, re.M):
        stages[step] += float(seconds)  # type: ignore[assignment]
    unit = 1 if sys.platform == "darwin" else 1024
    return Measured(perf_counter() - started, usage.ru_maxrss * unit / 1e9, dict(stages))


def at_scale(users: int, rows: int) -> Measured:
    """Under cold-start, which keeps every row and judges nine users in ten."""
    with TemporaryDirectory() as folder:
        demo = f"{{ users = {users}, items = {ITEMS}, rows = {rows} }}"
        settings = f'[datasets.demo]\nsplit = "cold-start"\ndemo = {demo}'
        Path(folder, "benchmark.toml").write_text(settings)
        return measure(Path(folder), "run")


def whole_commands(dataset: str, log: Path, split: str) -> dict[str, Measured]:
    run = ["run", "--data", str(log), "--name", dataset, "--split", split, "--ties", "item"]
    with TemporaryDirectory() as name:
        folder = Path(name)
        measure(folder, *run, "--out", "compiled")
        return {
            "`run`": measure(folder, *run),
            "`run` again, nothing changed": measure(folder, *run),
            "`sql`": measure(folder, "sql", "FROM recall"),
            "`--help`": measure(folder, "--help"),
            "`run --suite full`": measure(folder, *run, "--suite", "full", "--out", "full"),
        }
