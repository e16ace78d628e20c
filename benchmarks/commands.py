"""Whole commands, each in a process of its own, of this code or of an earlier release."""

import os
import re
import subprocess
import sys
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import duckdb

FIRST_RELEASE = "56fb9ba"
LAST_RELEASE = "75cceef"
THIS_CODE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    stages: dict[str, float]


@dataclass(frozen=True)
class Shell:
    folder: Path
    code: Path

    def measure(self, *arguments: str) -> Measured:
        """The wall time and peak memory of one command, and the time of each kind of step."""
        started = perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", "pipelines", *arguments],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(self.code)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            log = process.stderr.read() if process.stderr else ""
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = status
        if status:
            raise SystemExit(log)
        stages = defaultdict[str, float](float)
        steps = re.findall(r"^[\w-]+/(models/EASE|\w+)\S* \(([\d.]+) s\)$", log, re.M)
        for step, seconds in steps:
            stages[step] += float(seconds)
        unit = 1 if sys.platform == "darwin" else 1024
        measured = Measured(perf_counter() - started, usage.ru_maxrss * unit / 1e9, dict(stages))
        print(self.code.name, *arguments, measured, flush=True)
        return measured

    def sql(self, query: str) -> list[tuple[Any, ...]]:
        with duckdb.connect(self.folder / "results" / "warehouse.duckdb", read_only=True) as db:
            return db.execute(query).fetchall()


@contextmanager
def shell(code: Path = THIS_CODE, settings: str = "") -> Iterator[Shell]:
    """In an empty folder."""
    with TemporaryDirectory() as folder:
        Path(folder, "benchmark.toml").write_text(settings)
        yield Shell(Path(folder), code)


@contextmanager
def release(commit: str) -> Iterator[Path]:
    """Its code, from git, with the kernels of both it and this code compiled."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=THIS_CODE)
    with TemporaryDirectory() as folder, tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(code := Path(folder, commit), filter="data")
        for each in (code, THIS_CODE):
            with shell(each) as compiling:
                compiling.measure("run", "--dataset", "demo", "--suite", "full")
        yield code
