"""Whole commands, each in a process of its own, of this code or of an earlier release."""

import json
import os
import re
import subprocess
import sys
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, sleep
from typing import Any

import duckdb
import psutil

THIS_CODE = Path(__file__).parents[1]


@dataclass(frozen=True)
class Measured:
    seconds: float
    gigabytes: float
    """The most memory of its own, which leaves out mapped files."""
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
            peak = ThreadPoolExecutor(1).submit(_peak_bytes, process)
            log = process.communicate()[1]
        seconds = perf_counter() - started
        if process.returncode:
            raise SystemExit(log)
        stages = defaultdict[str, float](float)
        steps = re.findall(r"^[\w-]+/(models/EASE|\w+)\S* \(([\d.]+) s\)$", log, re.M)
        for step, taken in steps:
            stages[step] += float(taken)
        measured = Measured(seconds, peak.result() / 1e9, dict(stages))
        print(self.code.name, *arguments, measured, flush=True)
        return measured

    def probe(self, job: str, folder: Path) -> dict[str, float]:
        script = Path(__file__).with_name("probe.py")
        environment = os.environ | {"PYTHONPATH": str(self.code)}
        printed = subprocess.check_output(
            [sys.executable, "-P", script, job, folder], env=environment
        )
        return dict(json.loads(printed))

    def sql(self, query: str) -> list[tuple[Any, ...]]:
        with duckdb.connect(self.folder / "results" / "warehouse.duckdb", read_only=True) as db:
            return db.execute(query).fetchall()


def _peak_bytes(process: "subprocess.Popen[str]") -> int:
    peak = 0
    with suppress(psutil.NoSuchProcess):
        watched = psutil.Process(process.pid)
        while process.returncode is None:
            memory = watched.memory_info()
            peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            sleep(0.02)
    return peak


@contextmanager
def shell(code: Path = THIS_CODE, settings: str = "") -> Iterator[Shell]:
    """In an empty folder."""
    with TemporaryDirectory() as folder:
        Path(folder, "benchmark.toml").write_text(settings)
        yield Shell(Path(folder), code)


@contextmanager
def release(commit: str, suite: str = "reference") -> Iterator[Path]:
    """Its code, from git, with its kernels compiled."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=THIS_CODE)
    with TemporaryDirectory() as folder, tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(code := Path(folder, commit), filter="data")
        with shell(code) as compiling:
            compiling.measure("run", "--dataset", "demo", "--suite", suite)
        yield code
