"""Measure exports in a fresh process, and print JSON.

It uses only what every release has, so that any of them can run it.
"""

import json
import re
import sys
from pathlib import Path
from statistics import median, quantiles
from threading import Thread
from time import perf_counter, sleep

import recs_core


def request_seconds(retriever: recs_core.Retriever, user: int) -> float:
    user_id = str(user)
    started = perf_counter()
    retriever.retrieve(user_id, 100)
    return perf_counter() - started


def requests(folder: Path) -> dict[str, float]:
    """The median request to each export in the folder, for the users of ml-100k."""
    seconds = {}
    for export in sorted(folder.iterdir()):
        retriever = recs_core.load(export)
        laps = [[request_seconds(retriever, user) for user in range(1, 944)] for _ in range(3)]
        seconds[export.name] = median(laps[-1])
    return seconds


def own_megabytes() -> float:
    """Without mapped files, which workers share."""
    return int(re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3


def loading(folder: Path) -> dict[str, float]:
    """Of the export `large`, once the export `small` has loaded the code."""
    request_seconds(recs_core.load(folder / "small", mmap=True), 1)
    before, started = own_megabytes(), perf_counter()
    retriever = recs_core.load(folder / "large", mmap=True)
    figures = {"seconds": perf_counter() - started, "megabytes": own_megabytes() - before}

    def paced(number: int) -> float:
        sleep(0.001)
        return request_seconds(retriever, number * 7919 % 10**7)

    usual = median(map(paced, range(2000)))
    reload = Thread(target=recs_core.load, args=[folder / "large"], kwargs={"mmap": True})
    reload.start()
    during: list[float] = []
    while reload.is_alive():
        during.append(paced(2000 + len(during)))
    return figures | {"slowdown": quantiles(during, n=100)[-1] / usual}


if __name__ == "__main__":
    job = {"requests": requests, "loading": loading}[sys.argv[1]]
    print(json.dumps(job(Path(sys.argv[2]))))
