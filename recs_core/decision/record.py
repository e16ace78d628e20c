"""The advice at every budget, as the tables and notes that are published."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from recs_core.comparison.verdicts import LEAST_USERS
from recs_core.comparison.views import CELL
from recs_core.data.segment_names import COLD, EVERYONE
from recs_core.decision.advice import Decision, decide
from recs_core.decision.evidence import Circumstances, Evidence
from recs_core.decision.gate import Gate
from recs_core.decision.settings import DecisionSettings
from recs_core.decision.sufficiency import no_advice
from recs_core.notes import Note, at_budgets

NOTHING_PASSES = "nothing_passes"
_MUCH_FILLER = 0.2
_ADVICE = {
    "budget": int,
    "retriever": str,
    "fallback": str,
    "incumbent": str,
    "baseline": str,
    "keep_baseline": bool,
    "recall": float,
    "recall_everyone": float,
    "cost": float,
    "megabytes": float,
    "advice_basis": str,
    "reason": str,
    "passed_over": str,
}


class Decided(NamedTuple):
    advice: pl.DataFrame
    reasons: pl.DataFrame
    """Why each retriever at each budget is advised, or is not."""
    notes: list[Note]


@dataclass(frozen=True, eq=False)
class Case:
    """All that the data says on what to ship."""

    settings: DecisionSettings
    comparisons: pl.DataFrame
    """Of the variant that is advised."""
    options: pl.DataFrame
    """For each cell, the fields of `Option` and its `fallback`, `recall` and `filler_share`."""
    budgets: Sequence[int]
    """Those at which the data can carry advice."""
    advice_basis: str

    def decided(self, circumstances: Circumstances) -> Decided:
        if self.settings.max_latency_us and not circumstances.latencies_us:
            why = "`max_latency_us` needs timings. Run without --no-timing."
            notes = [_nothing_passes(self.budgets, why)] if self.budgets else []
            return self._recorded({}, {}, notes)
        comparisons = self.comparisons.filter(metric=self.settings.metric)
        evidence = {
            n: Evidence.at(n, comparisons, self.options, circumstances) for n in self.budgets
        }
        advice = {n: decide(own, self.settings) for n, own in evidence.items()}
        notes = [*self._gaps(evidence, advice), *_unjudged_incumbents(evidence, advice)]
        return self._recorded(evidence, advice, notes)

    def _recorded(
        self, evidence: Mapping[int, Evidence], advice: Mapping[int, Decision], notes: list[Note]
    ) -> Decided:
        rows = [self._row(n, evidence[n], own) for n, own in advice.items() if own.retriever]
        table = pl.DataFrame(rows, _ADVICE)
        reasons = [
            (name, n, text) for n, own in advice.items() for name, text in own.reasons.items()
        ]
        return Decided(
            table,
            pl.DataFrame(reasons, {"retriever": str, "budget": int, "reason": str}, orient="row"),
            [*notes, *self._cold_users(table), *self._filler(table)],
        )

    def _row(self, n: int, evidence: Evidence, advice: Decision) -> dict[str, Any]:
        name = str(advice.retriever)
        baseline = self.settings.baseline
        overall = self.comparisons.filter(metric="recall", segment=EVERYONE)
        recall = overall.filter(budget=n, retriever=name)
        running = [each for each, option in evidence.options.items() if not option.choice]
        best = _leader(evidence, running, name)
        return self.options.filter(retriever=name, budget=n).row(0, named=True) | {
            "incumbent": advice.incumbent,
            "baseline": baseline,
            "keep_baseline": name == baseline,
            "recall_everyone": recall["value"][0],
            "advice_basis": self.advice_basis,
            "reason": f"{name} {advice.reasons[name]}.",
            "passed_over": None if best == name else f"{best} {advice.reasons[best]}.",
        }

    def _gaps(self, evidence: Mapping[int, Evidence], advice: Mapping[int, Decision]) -> list[Note]:
        """Why nothing is advised at a budget where the data could carry advice."""
        over_caps, too_narrow, refused = [], [], []
        for n in (n for n, own in advice.items() if not own.retriever):
            gate = Gate(evidence[n], self.settings)
            names = evidence[n].options
            if all(map(gate.over_caps, names)):
                over_caps.append(n)
            elif all(map(gate.broken_limits, names)):
                too_narrow.append(n)
            else:
                objection = advice[n].reasons[gate.incumbent]
                why = f"{gate.incumbent} {objection}, and nothing can take its place."
                refused.append(Note.warning(NOTHING_PASSES, _nothing_passes([n], why).text, [n]))
        if over_caps:
            why = f"no retriever is within {self.settings.describe_caps()}."
            refused.append(_nothing_passes(over_caps, why))
        if too_narrow:
            refused.append(no_advice(too_narrow, "no retriever reaches `min_coverage`."))
        return refused

    def _cold_users(self, advice: pl.DataFrame) -> list[Note]:
        cold = self.comparisons.filter(
            pl.col("users") >= LEAST_USERS, metric="recall", segment=COLD, value=0
        ).join(advice, CELL, "semi")
        if not len(cold):
            return []
        share = cold["users"][0] / self.comparisons.filter(segment=EVERYONE)["users"][0]
        text = (
            "what is advised finds nothing for the cold users, who have no history and are "
            f"{share:.0%} of all."
        )
        budgets = sorted(set(cold["budget"]))
        return [Note.caution("cold_users", f"at {at_budgets(budgets)}, {text}", budgets)]

    def _filler(self, advice: pl.DataFrame) -> list[Note]:
        padded = self.options.join(advice, CELL, "semi").filter(
            pl.col("filler_share") >= _MUCH_FILLER
        )
        if not len(padded):
            return []
        text = (
            f"at {at_budgets(padded['budget'])}, up to {max(padded['filler_share']):.0%} of the "
            "advised candidates are filler, which scores 0 and is in the order of item ids. A "
            "merge with MostPopular would put those places to use."
        )
        return [Note.caution("filler", text, sorted(padded["budget"]))]


def _leader(evidence: Evidence, names: Sequence[str], first: str) -> str:
    """The one with the highest figure for everyone. The `first` wins a tie."""
    return max([first, *names], key=lambda name: evidence.overall(name, first).delta)


def _nothing_passes(budgets: Sequence[int], why: str) -> Note:
    return Note.caution(
        NOTHING_PASSES, f"there is no advice at {at_budgets(budgets)}: {why}", budgets
    )


def _unjudged_incumbents(
    evidence: Mapping[int, Evidence], advice: Mapping[int, Decision]
) -> list[Note]:
    return [
        Note.warning(
            "unjudged_incumbent",
            f"{own.in_service} is in service at N = {n}, but this run did not judge it, so the "
            "advice is set against the baseline alone. Add it to the suite to compare with it.",
            [n],
        )
        for n, own in evidence.items()
        if own.in_service not in (None, advice[n].incumbent)
    ]
