"""The advice at one budget, in the sentences that the report opens with and the UI shows."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from warehouse.prose.advice import Advice, challenge, is_compared, shipped_name
from warehouse.prose.glossary import SEGMENT_NAMES, explain
from warehouse.prose.grids import Row, at, duration, listed, number, percent

_NAMED_SEGMENTS = 3
_BY_HISTORY = ("short_history", "medium_history", "long_history", "cold")


@dataclass(frozen=True)
class Answer:
    about: Row
    cell: Row
    segments: Sequence[Row]
    challengers: Sequence[Row]

    @classmethod
    def by_budget(cls, advice: Advice) -> dict[int, Self]:
        """For those that have advice."""
        return {
            n: cls(advice.about, cell, at(advice.segments, n), at(advice.challengers, n))
            for n, cell in ((cell["budget"], cell) for cell in advice.cells)
        }

    @property
    def name(self) -> str:
        return str(self.cell["retriever"])

    @property
    def label(self) -> str:
        """What tells it from the baseline."""
        return shipped_name(self.cell) if self.name == self.about["baseline"] else self.name

    @property
    def headline(self) -> str:
        if self.cell["keep_baseline"]:
            return f"Keep {self.name}"
        text = f"Ship {self.name}"
        if self.name == self.about["baseline"] and self.cell["fallback"]:
            text = f"Keep {self.name}, and give users without a history {self.cell['fallback']}"
        fails = any(segment["fails_gate"] for segment in self.segments)
        return text + ", if you accept that it fails the gate" * fails

    @property
    def is_compared(self) -> bool:
        return is_compared(self.cell)

    @property
    def members(self) -> list[str]:
        return list(settings_at(self.cell).get("members", []))

    def finds(self) -> str:
        n, top = self.cell["budget"], self.about["ranker_top"]
        text = f"Its {n} candidates for each user hold" if n > 1 else "Its one candidate holds"
        if top:
            text = f"A ranker's top {top} of its {n} candidates holds"
        text += f" {percent(self.cell['recall'])} of the items that the user went on to choose."
        if self.is_compared:
            baseline = percent(self.cell["baseline_recall"])
            text += f" The baseline, {self.about['baseline']}, reaches {baseline}."
        return text

    def gain(self) -> str:
        cell, folds = self.cell, self.about["folds"]
        if cell["keep_baseline"]:
            kept = "It is the baseline, and no change is shown to be worth its cost."
            return " ".join([kept, *map(challenge, self.challengers)])
        if not self.is_compared:
            return "These results are too old to have a baseline. Run again to compare with one."
        size = (
            f"{cell['delta']:+z.3f} in recall, with a 95% interval from "
            f"{number(cell['ci_low'], '+z.3f')} to {number(cell['ci_high'], '+z.3f')}"
        )
        text = f"That is a clear gain of {size}."
        if cell["verdict"] != "pays":
            text = f"That is a change of {size}. The baseline is outside one of your limits."
        if folds > 1:
            text += f" It was ahead in {cell['folds_won']} of {folds} periods."
        return text

    def kind(self) -> str:
        """What it is, without its members."""
        cell, settings = self.cell, settings_at(self.cell)
        text = explain(settings.get("method") or settings.get("kind") or cell["kind"] or self.name)
        if cell["choice"]:
            text = f"Here {self.name} is another name for {cell['choice']}. {text}"
        return text

    def made_of(self) -> str:
        fallback = self.cell["fallback"] or settings_at(self.cell).get("fallback")
        members = f" It uses {listed(self.members)}." if self.members else ""
        cold = f" Users without a history get {fallback}." if fallback else ""
        return self.kind() + members + cold

    def cost(self) -> str:
        cell, text = self.cell, "It was not timed."
        if cell["median_us"]:
            text = (
                f"A request takes {duration(cell['median_us'])}, and one in twenty takes over "
                f"{duration(cell['p95_us'])}."
            )
            if (cell["history_us"] or 0) > 2 * cell["median_us"]:
                text += f" One that brings its own history takes {duration(cell['history_us'])}."
        if cell["baseline_us"] and not cell["keep_baseline"]:
            text += f" The baseline takes {duration(cell['baseline_us'])}."
        if cell["megabytes"] is not None:
            text += f" It needs {max(cell['megabytes'], 0.1):,.1f} MB."
        return text

    def serves_worse(self) -> str:
        """Those for whom it trails the baseline, and the users for whom it finds least."""
        parts, groups = [], [s for s in self.segments if s["segment"] not in ("everyone", "all")]
        behind = sorted((s for s in groups if s["delta"] < 0), key=_surest_first)
        if self.is_compared and (worse := [s for s in behind if standing(s) != "unclear"]):
            parts.append(f"It is worse than the baseline for {_segments(worse)}.")
        elif self.is_compared:
            parts.append(
                f"It trails the baseline for {_segments(behind)}, though among so many groups "
                "that may be chance."
                if behind
                else "No group does worse than with the baseline."
            )
        if users := [s for s in groups if s["segment"] in _BY_HISTORY]:
            least = min(users, key=lambda s: s["recall"])
            whom = SEGMENT_NAMES[least["segment"]]
            parts.append(f"It finds least for {whom}: {percent(least['recall'])}.")
        return " ".join(parts) or "These results have no figures on that."


def settings_at(cell: Row) -> Row:
    """A retriever's settings at the cell's budget."""
    params = json.loads(cell["params"] or "{}")
    return dict(params.get("by_budget", {}).get(str(cell["budget"]), params))


def standing(segment: Row) -> str:
    """The gate has a test of its own, and its failure is shown in place of the verdict."""
    return "fails the gate" if segment["fails_gate"] else str(segment["verdict"])


def _surest_first(segment: Row) -> float:
    return math.inf if segment["ci_high"] is None else float(segment["ci_high"])


def _segments(segments: Sequence[Row]) -> str:
    named = [
        f"{SEGMENT_NAMES.get(each['segment'], each['segment'])} ({each['delta']:+z.3f})"
        for each in segments[:_NAMED_SEGMENTS]
    ]
    return listed(named + [f"{len(segments) - len(named)} more"] * (len(segments) > len(named)))
