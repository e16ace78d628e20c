"""Whether a retriever may go into service."""

from functools import cached_property

import polars as pl

from recs_core.comparison.verdicts import LOSES
from recs_core.data.segment_names import EVERYONE, JUDGED
from recs_core.decision.evidence import Evidence
from recs_core.decision.settings import DecisionSettings


def with_refusals(comparisons: pl.DataFrame, margin: float) -> pl.DataFrame:
    """Only a group of users can fail the gate, and only by more than the margin."""
    is_large = pl.col("delta") < -margin * pl.col("other_value")
    is_harmed = pl.col("of_users") & (pl.col("verdict") == LOSES) & is_large
    return comparisons.with_columns(fails_gate=is_harmed | pl.col("collapsed"))


class Gate:
    """Each fault is a phrase that follows the retriever's name."""

    def __init__(self, evidence: Evidence, settings: DecisionSettings) -> None:
        self.evidence = evidence
        self.settings = settings
        self.incumbent = evidence.incumbent(settings.baseline)

    def faults(self, name: str) -> list[str]:
        harms = (harm for other in self.references for harm in self.harms(name, other))
        return [*harms, *self._regression(name), *self.over_caps(name)]

    @cached_property
    def references(self) -> list[str]:
        """The incumbent and the baseline. One that breaks a limit counts only if some retriever
        within the limits can match it, or else nothing could ever take its place."""
        permitted = [name for name in self.evidence.options if not self.broken_limits(name)]
        return [
            reference
            for reference in dict.fromkeys([self.incumbent, self.settings.baseline])
            if not permitted or any(not self.harms(name, reference) for name in permitted)
        ]

    def harms(self, name: str, other: str) -> list[str]:
        """How it is worse than the other, for everyone or for a group of users."""
        comparisons = self.evidence.comparisons[name, other].values()
        failed = [each.segment for each in comparisons if each.fails_gate]
        harms = []
        if any(each.collapsed for each in comparisons):
            harms.append(f"has under half of the recall of {other} in the latest fold")
        elif EVERYONE in failed or JUDGED in failed:
            margin = f"{100 * self.settings.margin:g}%"
            harms.append(f"is worse overall by more than the margin of {margin}, against {other}")
        if groups := [segment for segment in failed if segment not in (EVERYONE, JUDGED)]:
            harms.append(f"is clearly worse for {', '.join(groups)}, against {other}")
        return harms

    def over_caps(self, name: str) -> list[str]:
        option = self.evidence.options[name]
        caps = [
            (option.latency_us, self.settings.max_latency_us, "µs"),
            (option.megabytes, self.settings.max_megabytes, "MB"),
        ]
        return [
            f"takes {taken:,.1f} {unit}, over the cap of {cap:,g} {unit}"
            for taken, cap, unit in caps
            if cap and taken and taken > cap
        ]

    def broken_limits(self, name: str) -> list[str]:
        """The caps, and the floor on coverage, which binds the advice and not the gate."""
        coverage = self.evidence.options[name].coverage
        if coverage >= self.settings.min_coverage:
            return self.over_caps(name)
        return [
            *self.over_caps(name),
            f"shows {coverage:.1%} of the catalogue, under `min_coverage`",
        ]

    def _regression(self, name: str) -> list[str]:
        """The baseline always equals itself, so it is held to what it was on the same rows."""
        if name != self.settings.baseline or not self.evidence.baseline_change:
            return []
        before, now = self.evidence.baseline_change
        if now >= (1 - self.settings.margin) * before:
            return []
        return [
            f"is the baseline, and fell from {before:.3f} to {now:.3f} with the last change, on "
            "the same held-out rows"
        ]
