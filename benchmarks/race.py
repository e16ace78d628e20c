"""Timing several ways of doing one job, interleaved so that the machine's moods hit all alike."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from time import perf_counter, sleep
from typing import Any

US = "recs-bench"


@dataclass(frozen=True)
class Entrant:
    run: Callable[[], Any]
    """Does the job. This is all that is timed."""
    quality: Callable[[Any], float]
    """The recall that its result reaches."""
    own_clock: bool = False
    """Whether `run` returns its own time, and then its result."""


@dataclass(frozen=True)
class Result:
    job: str
    case: str
    seconds: dict[str, float]
    recall: dict[str, float]

    @property
    def fastest_peer(self) -> str:
        return min((name for name in self.seconds if name != US), key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.fastest_peer] / self.seconds[US]

    def against(self, peer: str) -> "Result":
        return replace(self, seconds={n: self.seconds[n] for n in (US, peer)})


def race(
    job: str,
    case: str,
    entrants: Mapping[str, Entrant],
    rounds: int = 7,
    tolerance: float = 0.001,
) -> Result:
    """The median of some rounds, after one that warms up and checks that recall agrees."""
    seconds: dict[str, list[float]] = {name: [] for name in entrants}
    recall = {}
    for lap in range(rounds + 1):
        for name, entrant in entrants.items():
            sleep(0.15)  # BLAS and OpenMP threads spin for a while after their work
            started = perf_counter()
            result = entrant.run()
            elapsed = perf_counter() - started
            if entrant.own_clock:
                elapsed, result = result
            if lap:
                seconds[name].append(elapsed)
            else:
                recall[name] = entrant.quality(result)
    if any(abs(value - recall[US]) > tolerance for value in recall.values()):
        raise SystemExit(f"{job}, {case}: the sides do not reach the same recall: {recall}")
    return Result(job, case, {n: statistics.median(s) for n, s in seconds.items()}, recall)


def each_request(request: Callable[[Any], Any], users: list[Any]) -> tuple[float, list[Any]]:
    """The median time of one request, and all the answers."""
    seconds, answers = [], []
    for user in users:
        started = perf_counter()
        answer = request(user)
        seconds.append(perf_counter() - started)
        answers.append(answer)
    return statistics.median(seconds), answers
