"""The advice at one budget, in the sentences that the report opens with and the UI shows."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from recs_core.comparison.verdicts import PAYS, UNCLEAR
from recs_core.data.rules import BLOCK, MAX_PER, NEW_ITEMS
from recs_core.notes import Note, Severity, in_points, listed
from warehouse.prose.advice import Advice
from warehouse.prose.glossary import PLACEMENTS, SEGMENT_NAMES, cold, explain
from warehouse.prose.grids import Row, at, duration, share
from warehouse.prose.verdicts import DIFFERENCES, is_kept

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
    warnings: Sequence[Note]
    has_live_results: bool

    @classmethod
    def by_budget(cls, advice: Advice) -> dict[int, Self]:
        """For those that have advice."""
        return {cell["budget"]: cls._of(advice.only(cell["budget"]), cell) for cell in advice.cells}

    @classmethod
    def _of(cls, advice: Advice, cell: Row) -> Self:
        return cls(
            about=advice.about,
            cell=cell,
            segments=advice.segments,
            figure=advice.whole_figure,
            rule_costs=at(advice.rule_costs, cell["budget"]),
            warnings=advice.warnings(),
            has_live_results=bool(advice.live),
        )

    @property
    def name(self) -> str:
        return str(self.cell["retriever"])

    @property
    def headline(self) -> str:
        cell = self.cell
        if not is_kept(cell):
            return f"Ship {self.name}"
        if cell["keep_baseline"] and cell["fallback"]:
            return f"Keep {self.name}, and give {cold(self.about)} {cell['fallback']}"
        return f"Keep {self.name}"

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
        text += f" {share(self.cell['value'])} of {wanted}."
        if self.is_compared:
            baseline = share(self.cell["other_value"])
            text += f" The list to beat, {self.about['baseline']}, holds {baseline}."
        return text

    def gain(self) -> str:
        """How much better it is."""
        cell = self.cell
        if not self.is_compared:
            return "It is itself the list to beat, and no change is shown to be worth making."
        more = "more" if cell["delta"] >= 0 else "fewer"
        text = f"Of every 100 such items, it finds {abs(100 * cell['delta']):.1f} {more}"
        if self.about["metric"] != "recall":
            text = f"It reaches {abs(100 * cell['delta']):.1f} points {more}"
        text += f" than {self.about['baseline']}."
        if cell["other_value"] and (ratio := cell["value"] / cell["other_value"]) >= 1.1:
            text += f" That is {ratio:,.1f} times as many."
        return text

    def sureness(self) -> str:
        cell, folds = self.cell, self.about["folds"]
        if not self.is_compared:
            return "The test cannot rule out a small gain from another retriever."
        text = "The gain is clear." if cell["verdict"] == PAYS else "No clear gain is shown."
        if cell["ci_low"] is not None:
            low, high = 100 * cell["ci_low"], 100 * cell["ci_high"]
            text += (
                f" The true difference very likely lies from {low:+z.1f} to {high:+z.1f} points."
            )
        if folds > 1:
            return f"{text} It was ahead in {cell['folds_won']} of {folds} periods."
        return f"{text} Only one period was tested."

    def trust(self) -> str:
        """Whether to act on it."""
        if any(note.severity == Severity.WARNING for note in self.warnings):
            return "Only with care. A warning below says why these figures may mislead."
        found = "within the limits below" if self.warnings else "the run found nothing wrong"
        if self.has_live_results:
            return f"Yes, {found}. This is a test on the past. “Did it work?” has the live results."
        return f"Yes, {found}. It is a test on the past, so only a live trial shows what it earns."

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
        others = f" {cold(self.about).capitalize()} get {fallback}." if fallback else ""
        return self.kind() + members + others

    def cost(self) -> str:
        cell, text = self.cell, "It was not timed."
        if cell["median_us"]:
            text = (
                f"A request takes {duration(cell['median_us'])}, and one in twenty takes over "
                f"{duration(cell['p95_us'])}."
            )
            if (cell["history_us"] or 0) > 2 * cell["median_us"]:
                text += f" One that brings its own history takes {duration(cell['history_us'])}."
        if cell["megabytes"] is not None:
            text += f" It needs {max(cell['megabytes'], 0.1):,.1f} MB."
        if cell["baseline_us"] and not cell["keep_baseline"]:
            text += f" {self.about['baseline']} takes {duration(cell['baseline_us'])}."
        return text

    def rules(self) -> str:
        """What each rule costs, if there are any."""
        if not self.rule_costs:
            return ""
        changes = [
            f"{_RULES[row['rule']]}, {in_points(row['delta'], row['ci_low'], row['ci_high'])}"
            for row in self.rule_costs
            if row["ci_low"] or row["ci_high"] or row["delta"]
        ]
        if not changes:
            return "Every list is judged under your rules, which cost it nothing."
        return (
            "Every list is judged under your rules. Each changes what it finds by this much: "
            f"{'; '.join(changes)}."
        )

    def serves_worse(self) -> str:
        """Those for whom it trails the baseline, and the users for whom it finds least."""
        parts, baseline = [], self.about["baseline"]
        groups = [s for s in self.segments if s["segment"] not in ("everyone", "all")]
        behind = sorted((s for s in groups if s["delta"] < 0), key=_surest_first)
        if self.is_compared and (
            worse := [s for s in behind if s["fails_gate"] or s["verdict"] != UNCLEAR]
        ):
            parts.append(f"It is worse than {baseline} for {_segments(worse)}.")
        elif self.is_compared:
            parts.append(
                f"It trails {baseline} for {_segments(behind)}, though among so many groups "
                "that may be chance."
                if behind
                else f"No group does worse than with {baseline}."
            )
        if len(users := [s for s in groups if s["segment"] in _BY_HISTORY]) > 1:
            least = min(users, key=lambda s: s["value"])
            whom = SEGMENT_NAMES[least["segment"]]
            parts.append(f"It finds least for {whom}: {share(least['value'])}.")
        return " ".join(parts) or "No group has enough users to say."


def settings_at(cell: Row) -> Row:
    """A retriever's settings at the cell's budget."""
    params = json.loads(cell["params"] or "{}")
    return dict(params.get("by_budget", {}).get(str(cell["budget"]), params))


def standing(segment: Row) -> str:
    """A loss that is large enough to fail the gate is shown as that."""
    return "fails the gate" if segment["fails_gate"] else DIFFERENCES[segment["verdict"]]


def _surest_first(segment: Row) -> float:
    return math.inf if segment["ci_high"] is None else float(segment["ci_high"])


def _segments(segments: Sequence[Row]) -> str:
    named = [
        f"{SEGMENT_NAMES.get(each['segment'], each['segment'])} ({in_points(each['delta'])})"
        for each in segments[:_NAMED_SEGMENTS]
    ]
    return listed(named + [f"{len(segments) - len(named)} more"] * (len(segments) > len(named)))
