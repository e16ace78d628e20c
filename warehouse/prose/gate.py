"""Whether a retriever may replace the baseline, with the evidence as Markdown."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from recs_core.errors import InputError, unknown
from warehouse.prose.advice import Advice, at_budgets, difference, shipped_name
from warehouse.prose.grids import MISSING, Row, from_records, markdown, number
from warehouse.prose.plain_text import escape_markdown
from warehouse.storage.database import named_query, rows

_LEAST_USERS = 30
_OVERALL = ("everyone", "all")
_CAPS = [("median_us", "max_latency_us", "µs"), ("megabytes", "max_megabytes", "MB")]
_NEXT_STEPS = (
    "You can gate only the budget that you ship with --budget, or another retriever with "
    "--retriever. The report lists the others under “What else could be shipped?”."
)


class Outcome(NamedTuple):
    faults: list[str]
    markdown: str

    @property
    def passed(self) -> bool:
        return not self.faults


def gate(
    db: DuckDBPyConnection, dataset: str, retriever: str | None, budget: int | None
) -> Outcome:
    """For the advice unless a `retriever` is named, and at every budget unless one is."""
    advice = Advice.read(db, dataset)
    _check_results(advice, budget)
    cells, unmet = _cells_to_gate(db, advice, retriever, budget)
    about, faults, records = advice.about, [], list[Row]()
    if unmet:
        faults.append(
            f"At {at_budgets(unmet)}, no retriever is within {' and '.join(advice.caps())}."
        )
    for cell in cells:
        segments = _segments(db, about, cell)
        found = _faults(cell, segments, about) + _baseline_regression(db, cell, about)
        faults += [f"At N = {cell['budget']}, {cell['retriever']} {fault}." for fault in found]
        if len(cells) > 1:
            segments = [
                row for row in segments if row["fails_gate"] or row["segment"] == "everyone"
            ]
        records += [_record(cell, segment) for segment in segments]

    subject = retriever if retriever not in (None, "advice") else "the advice"
    verdict = "fails" if faults else "passes"
    title = f"The gate {verdict}: {subject} against {about['baseline']} on {dataset}"
    parts = [
        f"**{escape_markdown(title)}**",
        "\n".join(f"- {escape_markdown(fault)}" for fault in faults),
        markdown(from_records(records)) if records else "",
        escape_markdown(_legend(advice, len(cells) == 1)),
        escape_markdown(_NEXT_STEPS) if faults else "",
    ]
    return Outcome(faults, "\n\n".join(filter(None, parts)))


def _check_results(advice: Advice, budget: int | None) -> None:
    if not advice.about["baseline"]:
        raise InputError("these results are too old to have a baseline. Run again.")
    if advice.about["max_latency_us"] and not advice.is_timed:
        raise InputError("`max_latency_us` needs timings. Run again without --no-timing.")
    if budget not in (None, *(budgets := [each["budget"] for each in advice.budgets])):
        raise unknown("budget", str(budget), map(str, budgets))


def _cells_to_gate(
    db: DuckDBPyConnection, advice: Advice, retriever: str | None, budget: int | None
) -> tuple[list[Row], list[Row]]:
    """The cells to judge, and the budgets at which the caps leave nothing to advise."""

    def wanted(cells: Iterable[Row]) -> list[Row]:
        return [cell for cell in cells if budget in (None, cell["budget"])]

    named = named_query(db, "gate_cells", dataset := advice.about["dataset"])
    if cells := wanted(cell for cell in named if cell["retriever"] == retriever):
        if advice.about["ranker_top"] and not cells[0]["is_ranked"]:
            raise InputError(
                f"the gate goes by the top list, and {retriever} was not ranked. Add it to "
                "`retrievers` under [ranker], and run again."
            )
        return cells, []
    if retriever not in (None, "advice"):
        raise unknown("retriever", str(retriever), (cell["retriever"] for cell in named))
    cells, unmet = wanted(advice.cells), wanted(advice.over_caps())
    if not cells and not unmet:
        why = "FROM notes WHERE dataset = $dataset AND note LIKE '%no advice%'"
        notes = (row["note"] for row in rows(db, why, dataset=dataset))
        raise InputError(" ".join(["there is no advice to gate.", *notes]))
    return cells, unmet


def _segments(db: DuckDBPyConnection, about: Row, cell: Row) -> Sequence[Row]:
    table = "with_fallback" if cell["fallback"] or about["ranker_top"] else "versus_baseline"
    segments = named_query(db, "gate_segments", about["dataset"], table=table, **_key(cell))
    if (users := segments[0]["users"]) < _LEAST_USERS:
        raise InputError(
            f"only {users} users have held-out rows, and the gate takes {_LEAST_USERS}: with "
            "fewer, it would pass almost anything."
        )
    return segments


def _key(cell: Row) -> dict[str, object]:
    return {"retriever": cell["retriever"], "budget": cell["budget"]}


def _baseline_regression(db: DuckDBPyConnection, cell: Row, about: Row) -> list[str]:
    """The baseline always equals itself, so it is held to what it was before on the same rows."""
    if cell["retriever"] != about["baseline"]:
        return []
    return [
        f"is the baseline, and fell from {row['before']:.3f} to {row['now']:.3f} with the last "
        "change, on the same held-out rows"
        for row in named_query(db, "gate_before", about["dataset"], **_key(cell))
        if row["now"] < (1 - about["margin"]) * row["before"]
    ]


def _faults(cell: Row, segments: Sequence[Row], about: Row) -> list[str]:
    failed = [segment["segment"] for segment in segments if segment["fails_gate"]]
    faults = []
    if any(segment["collapsed"] for segment in segments):
        faults.append("has under half of the baseline's recall in the latest fold")
    elif set(failed) & set(_OVERALL):
        faults.append(f"is worse overall by more than the margin of {100 * about['margin']:g}%")
    if own := [name for name in failed if name not in _OVERALL]:
        faults.append(f"is clearly worse for {', '.join(own)}")
    for cost, cap, unit in _CAPS:
        if about[cap] and (cell[cost] or 0) > about[cap]:
            faults.append(f"takes {cell[cost]:,.1f} {unit}, over the cap of {about[cap]:,g} {unit}")
    return faults


def _record(cell: Row, segment: Row) -> Row:
    folds = segment["folds"]
    return {
        "retriever": shipped_name(cell),
        "N": str(cell["budget"]),
        "segment": segment["segment"],
        "users": f"{segment['users']:,}",
        "recall": number(segment["recall"]),
        "baseline": number(segment["baseline_recall"]),
        "difference (95%)": difference(segment),
        "folds won": f"{segment['folds_won']} of {folds}" if folds > 1 else MISSING,
        "gate": _result(segment),
    }


def _result(segment: Row) -> str:
    if segment["fails_gate"]:
        return "FAILS"
    return "ok, but behind" if (segment["ci_high"] or 0) < 0 else "ok"


def _legend(advice: Advice, shows_all: bool) -> str:
    caps = f" The caps are {' and '.join(advice.caps())}." if advice.caps() else ""
    more = "" if shows_all else " --budget N shows every segment of ten users or more."
    return (
        f"Recall is on held-out rows.{advice.basis()} A row fails if it is clearly worse after "
        f"correcting for this retriever's other rows; the intervals are not corrected. The segment "
        "all is the users with a history, and everyone adds the cold ones. The segments head, tail "
        f"and new are popular, other and new items.{caps}{more}"
    )
