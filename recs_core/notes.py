"""What a reader of the results should know, and how much it matters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

WARNING_LABEL = "Warning: "


class Severity(StrEnum):
    INFO = "info"
    CAUTION = "caution"
    """It is shown as a warning, but raises no alert."""
    WARNING = "warning"
    """It undermines the results or the advice."""


@dataclass(frozen=True)
class Note:
    code: str
    """What kind of note it is, for programs. The text is for people."""
    text: str
    severity: Severity = Severity.INFO
    budgets: tuple[int, ...] = ()
    """Those that it is about, if not all."""

    @classmethod
    def warning(cls, code: str, text: str, budgets: Iterable[int] = ()) -> Self:
        return cls(code, text, Severity.WARNING, tuple(budgets))

    @classmethod
    def caution(cls, code: str, text: str, budgets: Iterable[int] = ()) -> Self:
        return cls(code, text, Severity.CAUTION, tuple(budgets))

    @property
    def warns(self) -> bool:
        return self.severity != Severity.INFO

    def applies_at(self, budget: int) -> bool:
        return not self.budgets or budget in self.budgets

    def __str__(self) -> str:
        return WARNING_LABEL + self.text if self.warns else self.text


def dropped_notes(dropped: Mapping[str, int]) -> list[Note]:
    return [Note("dropped", f"Dropped {count:,} rows: {why}.") for why, count in dropped.items()]


def listed(values: Iterable[object]) -> str:
    *most, last = map(str, values)
    return f"{', '.join(most)} and {last}" if most else last


def at_budgets(budgets: Iterable[int]) -> str:
    return f"N = {listed(sorted(set(budgets)))}"


def with_interval(delta: float, low: float | None, high: float | None) -> str:
    ends = ["–" if end is None else f"{end:+z.3f}" for end in (low, high)]
    return f"{delta:+z.3f} ({ends[0]} to {ends[1]})"


def in_points(delta: float, low: float | None = None, high: float | None = None) -> str:
    """A difference between two shares, in points of a hundred."""
    interval = "" if low is None or high is None else f" ({100 * low:+z.1f} to {100 * high:+z.1f})"
    return f"{100 * delta:+z.1f} points{interval}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
