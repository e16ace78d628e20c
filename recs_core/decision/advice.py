"""The advice at one budget. It is made here, and everything else only reads it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from recs_core.comparison.verdicts import LOSES, PAYS
from recs_core.decision.evidence import Comparison, Evidence
from recs_core.decision.gate import Gate
from recs_core.decision.settings import DecisionSettings

_MUCH_CHEAPER = 0.5


class Decision(NamedTuple):
    retriever: str | None
    """None if nothing passes the gate."""
    incumbent: str
    reasons: Mapping[str, str]
    """For every retriever, why it is advised or why not, as a phrase that follows its name."""


def decide(evidence: Evidence, settings: DecisionSettings) -> Decision:
    """The incumbent stays, unless a retriever that passes the gate has grounds to replace it."""
    gate = Gate(evidence, settings)
    incumbent = gate.incumbent
    objections = {name: _objection(gate, name) for name in evidence.options}
    passing = [name for name, objection in objections.items() if not objection]

    grounds = {name: _grounds(gate, name, incumbent, objections[incumbent]) for name in passing}
    challengers = [name for name in passing if grounds[name]]
    if challengers:
        advised, passed_over = _best_of(gate, challengers)
        reasons = passed_over | {advised: str(grounds[advised])}
    elif incumbent in passing:
        advised, reasons = incumbent, {incumbent: "stays, since no change is shown to be worth it"}
    else:
        advised, reasons = None, {}
    said = {}
    for name, objection in objections.items():
        reason = objection or reasons.get(name) or _standing(gate, name, advised)
        trails = evidence.overall(name, advised or incumbent).delta < 0 and name != advised
        is_hollow = (
            trails and evidence.beats_its_members(name) and not evidence.options[name].choice
        )
        said[name] = f"beats its own members, but {reason}" if is_hollow else reason
    return Decision(advised, incumbent, said)


def _objection(gate: Gate, name: str) -> str | None:
    """What rules a retriever out, whatever the others are like."""
    if limits := gate.broken_limits(name):
        return limits[0]
    if faults := gate.faults(name):
        return f"fails the gate, since it {faults[0]}"
    choice = gate.evidence.options[name].choice
    is_named = name in (gate.incumbent, gate.settings.baseline)
    return f"is another name for {choice}" if choice and not is_named else None


def _grounds(gate: Gate, name: str, incumbent: str, objection: str | None) -> str | None:
    """Why this retriever may replace the incumbent, to which there may be an objection."""
    if name == incumbent:
        return None
    if grounds := replaces(gate, name, incumbent):
        return grounds
    # A failure of the gate may come from one odd week, so the stand-in must be no step down.
    is_no_worse = _leads(gate, name, incumbent) or _is_within_margin(gate, name, incumbent)
    if gate.broken_limits(incumbent) or (objection and is_no_worse):
        return f"replaces {incumbent}, which {objection}"
    return None


def replaces(gate: Gate, name: str, other: str) -> str | None:
    """Why a retriever should take the other's place, if it should. No two replace each other."""
    if name == other or gate.harms(name, other):
        return None
    overall = gate.evidence.overall(name, other)
    refusals = gate.harms(other, name)
    if overall.verdict == PAYS and (refusals or not _is_bargain(gate, other, name)):
        return f"clearly beats {other}, by {overall}"
    if refusals and _leads(gate, name, other):
        return f"leads {other} by {overall}, and {other} {refusals[0]}"
    if _is_bargain(gate, name, other):
        margin = f"{100 * gate.settings.margin:g}%"
        return f"is shown to be within {margin} of {other}, at under half its cost"
    return None


def _leads(gate: Gate, name: str, other: str) -> bool:
    overall = gate.evidence.overall(name, other)
    return overall.delta > 0 and 2 * overall.folds_won > overall.folds


def _is_within_margin(gate: Gate, name: str, other: str) -> bool:
    overall = gate.evidence.overall(name, other)
    return overall.lower_bound >= -gate.settings.margin * overall.other_value


def _is_bargain(gate: Gate, name: str, other: str) -> bool:
    options = gate.evidence.options
    is_much_cheaper = options[name].cost < _MUCH_CHEAPER * options[other].cost
    return is_much_cheaper and _is_within_margin(gate, name, other)


def _best_of(gate: Gate, challengers: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The one to advise, and why some of the others are not."""
    options = gate.evidence.options
    by_basis = sorted(challengers, key=lambda name: -(options[name].basis or 0))
    passed_over = {}
    # One that another would replace tomorrow is not worth a release today.
    for name in by_basis:
        if rival := next((each for each in by_basis if replaces(gate, each, name)), None):
            passed_over[name] = f"gives way to {rival}, which {replaces(gate, rival, name)}"
    unbeaten = [name for name in by_basis if name not in passed_over] or by_basis
    # A merge has not earned its cost while a cheaper generator stands unbeaten beside it.
    generators = [name for name in unbeaten if options[name].is_generator]
    for name in (each for each in unbeaten if each not in generators):
        if cheaper := [each for each in generators if options[each].cost <= options[name].cost]:
            passed_over[name] = f"does not clearly beat {cheaper[0]}, which costs less"
    return next((name for name in unbeaten if name not in passed_over), unbeaten[0]), passed_over


def _standing(gate: Gate, name: str, advised: str | None) -> str:
    """Of a retriever that passes the gate, and that nothing in particular speaks against."""
    other = advised or gate.incumbent
    overall = gate.evidence.overall(name, other)
    if overall.verdict == PAYS:
        return f"leads {other} by {overall}, which does not make up for its cost"
    if overall.delta > 0:
        return f"leads {other} by {overall}, but not clearly{_doubt(overall)}"
    if overall.verdict == LOSES:
        return f"is clearly behind {other}, at {overall}"
    return f"does no better than {other}"


def _doubt(lead: Comparison) -> str:
    """Why a lead is not clear, where its interval seems to say that it is."""
    if lead.ci_low is None or lead.ci_low <= 0:
        return ""
    if lead.folds > 1:
        return ", given the luck of so few periods and the number of retrievers compared"
    return ", given the number of retrievers compared"
