"""The advice at one budget, in the sentences that the report opens with and the UI shows."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from recs_core.data.rules import BLOCK, MAX_PER, NEW_ITEMS
from recs_core.notes import listed
from warehouse.prose.advice import Advice, difference
from warehouse.prose.glossary import PLACEMENTS, SEGMENT_NAMES, explain, has_context
from warehouse.prose.grids import Row, at, duration, percent

_NAMED_SEGMENTS = 3
_RULES = {
    BLOCK: "leaving out blocked items",
    MAX_PER: "the caps for variety",
    NEW_ITEMS: "the places for new items",
}
_BY_HISTORY = ("short_history", "medium_history", "long_history", "cold", "guests")


@dataclass(frozen=True)
class Answer:
    about: Row
    cell: Row
    segments: Sequence[Row]
    figure: str
    rule_costs: Sequence[Row]

    @classmethod
    def by_budget(cls, advice: Advice) -> dict[int, Self]:
        """For those that have advice."""
        return {
            n: cls(
                advice.about, cell, at(advice.segments, n), advice.figure, at(advice.rule_costs, n)
            )
            for n, cell in ((cell["budget"], cell) for cell in advice.cells)
        }

    @property
    def name(self) -> str:
        return str(self.cell["retriever"])

    @property
    def headline(self) -> str:
        cell = self.cell
        if self.name != cell["incumbent"]:
            return f"Ship {self.name}"
        if cell["keep_baseline"] and cell["fallback"]:
            return f"Keep {self.name}, and give {self._cold} {cell['fallback']}"
        return f"Keep {self.name}"

    @property
    def _cold(self) -> str:
        return (
            "requests with no known item" if has_context(self.about) else "users without a history"
        )

    @property
    def is_compared(self) -> bool:
        return not self.cell["keep_baseline"]

    @property
    def members(self) -> list[str]:
        return list(settings_at(self.cell).get("members", []))

    def finds(self) -> str:
        n, top = self.cell["budget"], self.about["ranker_top"]
        words = PLACEMENTS[self.about["placement"]]
        text = (
            f"Its {n} candidates for each {words['each']} hold"
            if n > 1
            else "Its one candidate holds"
        )
        if top:
            text = f"A ranker's top {top} of its {n} candidates holds"
        wanted = words["wanted"]
        if self.about["metric"] != "recall":
            wanted = "the weight of what users went on to choose"
        text += f" {percent(self.cell['value'])} of {wanted}."
        if self.is_compared:
            baseline = percent(self.cell["other_value"])
            text += f" The baseline, {self.about['baseline']}, reaches {baseline}."
        return text

    def gain(self) -> str:
        cell, folds = self.cell, self.about["folds"]
        if cell["keep_baseline"]:
            return "It is the baseline."
        change = "a clear gain" if cell["verdict"] == "pays" else "a change"
        text = f"That is {change} of {cell['delta']:+z.3f} in {self.figure}"
        if cell["ci_low"] is not None:
            text += f", with a 95% interval from {cell['ci_low']:+z.3f} to {cell['ci_high']:+z.3f}"
        won = f" It was ahead in {cell['folds_won']} of {folds} periods." if folds > 1 else ""
        return f"{text}.{won}"

    def why(self) -> str:
        """Why this one, and why not any that did better."""
        return " ".join(filter(None, [self.cell["reason"], self.cell["passed_over"]]))

    def kind(self) -> str:
        """What it is, without its members."""
        cell = self.cell
        settings = settings_at(self.cell)
        text = explain(settings.get("method") or settings.get("kind") or cell["kind"] or self.name)
        if cell["choice"]:
            text = f"Here {self.name} is another name for {cell['choice']}. {text}"
        return text

    def made_of(self) -> str:
        fallback = self.cell["fallback"] or settings_at(self.cell).get("fallback")
        members = f" It uses {listed(self.members)}." if self.members else ""
        cold = f" {self._cold.capitalize()} get {fallback}." if fallback else ""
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

    def rules(self) -> str:
        """What each rule costs, if there are any."""
        changes = [f"{_RULES[row['rule']]}, {difference(row)}" for row in self.rule_costs]
        if not changes:
            return ""
        return (
            "Every figure is under your rules, the baseline's too. Each rule changes the recall "
            f"of its candidates by this much, with the 95% interval: {'; '.join(changes)}."
        )

    def serves_worse(self) -> str:
        """Those for whom it trails the baseline, and the users for whom it finds least."""
        parts = []
        groups = [s for s in self.segments if s["segment"] not in ("everyone", "all")]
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
        if len(users := [s for s in groups if s["segment"] in _BY_HISTORY]) > 1:
            least = min(users, key=lambda s: s["value"])
            whom = SEGMENT_NAMES[least["segment"]]
            parts.append(f"It finds least for {whom}: {percent(least['value'])}.")
        return " ".join(parts) or "No group has enough users to say."


def settings_at(cell: Row) -> Row:
    """A retriever's settings at the cell's budget."""
    params = json.loads(cell["params"] or "{}")
    return dict(params.get("by_budget", {}).get(str(cell["budget"]), params))


def standing(segment: Row) -> str:
    """A loss that is large enough to fail the gate is shown as that."""
    return "fails the gate" if segment["fails_gate"] else str(segment["verdict"])


def _surest_first(segment: Row) -> float:
    return math.inf if segment["ci_high"] is None else float(segment["ci_high"])


def _segments(segments: Sequence[Row]) -> str:
    named = [
        f"{SEGMENT_NAMES.get(each['segment'], each['segment'])} ({each['delta']:+z.3f})"
        for each in segments[:_NAMED_SEGMENTS]
    ]
    return listed(named + [f"{len(segments) - len(named)} more"] * (len(segments) > len(named)))
