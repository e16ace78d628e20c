"""Whether a retriever may replace the baseline, with the evidence as Markdown."""

from collections.abc import Sequence
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from recs_core.errors import InputError, unknown
from warehouse.advice import Advice, at_budgets, difference, shipped_name
from warehouse.database import rows
from warehouse.grids import MISSING, Row, escape_markdown, from_records, markdown, number

_LEAST_USERS = 30
_OVERALL = ("everyone", "all")
_NAMED = """
    SELECT retriever, budget, median_us, megabytes, NULL AS fallback
    FROM costs LEFT JOIN machine.current_latency USING (dataset, retriever, budget)
    WHERE dataset = $dataset ORDER BY budget
"""
_SEGMENTS = """
    FROM query_table($table) WHERE (dataset, retriever, budget) = ($dataset, $retriever, $budget)
        AND (users >= 10 OR segment = 'everyone')
    ORDER BY segment != 'everyone', segment != 'all', delta, segment
"""
_BEFORE = """
    WITH runs AS (
        FROM history.publications JOIN history.recall USING (run_id, dataset)
        WHERE (dataset, retriever, budget) = ($dataset, $retriever, $budget)
    )
    SELECT latest.recall AS now, earlier.recall AS before
    FROM runs AS latest JOIN runs AS earlier USING (split_fingerprint)
    WHERE latest.is_current AND NOT earlier.is_current
    ORDER BY earlier.recorded_at DESC LIMIT 1
"""


class Outcome(NamedTuple):
    passed: bool
    markdown: str


def gate(
    db: DuckDBPyConnection, dataset: str, retriever: str | None, budget: int | None
) -> Outcome:
    """For the advice unless a `retriever` is named, and at every budget unless one is."""
    advice = Advice.read(db, dataset)
    about, budgets = advice.about, [each["budget"] for each in advice.budgets]
    if not about["baseline"]:
        raise InputError(
            f"these results have no baseline. Run `recs-bench run --dataset {dataset}`."
        )
    if about["max_latency_us"] and not advice.is_timed:
        raise InputError("`max_latency_us` needs timings. Run again without --no-timing.")
    if budget is not None and budget not in budgets:
        raise unknown("budget", str(budget), map(str, budgets))

    named = rows(db, _NAMED, dataset=dataset)
    cells: Sequence[Row] = [cell for cell in named if cell["retriever"] == retriever]
    unmet: Sequence[Row] = []
    if not cells:
        if retriever not in (None, "advice"):
            raise unknown("retriever", str(retriever), (cell["retriever"] for cell in named))
        cells, unmet = advice.cells, advice.over_caps()
    cells, unmet = (
        [row for row in each if budget in (None, row["budget"])] for each in (cells, unmet)
    )
    if not cells and not unmet:
        notes = rows(
            db, "FROM notes WHERE dataset = $dataset AND note LIKE '%no advice%'", dataset=dataset
        )
        raise InputError(" ".join(["there is no advice to gate.", *(row["note"] for row in notes)]))

    faults, records = [], list[Row]()
    if unmet:
        faults.append(
            f"At {at_budgets(unmet)}, no retriever is within {' and '.join(advice.caps())}."
        )
    for cell in cells:
        segments = _segments(db, dataset, cell)
        if cell["retriever"] == about["baseline"]:
            faults += _own_fall(db, cell, about)
        where = f"At N = {cell['budget']}, {cell['retriever']}"
        faults += [f"{where} {fault}." for fault in _faults(cell, segments, about)]
        is_shown = (
            s for s in segments if s["fails_gate"] or s["segment"] == "everyone" or len(cells) == 1
        )
        records += [_record(cell, segment) for segment in is_shown]

    subject = retriever if retriever not in (None, "advice") else "the advice"
    verdict = "fails" if faults else "passes"
    title = f"The gate {verdict}: {subject} against {about['baseline']} on {dataset}"
    parts = [
        f"**{escape_markdown(title)}**",
        "\n".join(f"- {escape_markdown(fault)}" for fault in faults),
        markdown(from_records(records)) if records else "",
        escape_markdown(_legend(advice, len(cells) == 1)),
    ]
    return Outcome(not faults, "\n\n".join(filter(None, parts)))


def _segments(db: DuckDBPyConnection, dataset: str, cell: Row) -> Sequence[Row]:
    table = "with_fallback" if cell["fallback"] else "versus_baseline"
    cell_key = {"dataset": dataset, "retriever": cell["retriever"], "budget": cell["budget"]}
    segments = rows(db, _SEGMENTS, table=table, **cell_key)
    if (users := segments[0]["users"]) < _LEAST_USERS:
        raise InputError(
            f"only {users} users have held-out rows, and the gate takes {_LEAST_USERS}: with "
            "fewer, it would pass almost anything."
        )
    return segments


def _own_fall(db: DuckDBPyConnection, cell: Row, about: Row) -> list[str]:
    """The baseline always equals itself, so it is held to what it was before on the same rows."""
    return [
        f"At N = {cell['budget']}, the baseline itself fell from {row['before']:.3f} to "
        f"{row['now']:.3f} since the last change, on the same held-out rows. Give a changed "
        "version another name."
        for row in rows(
            db,
            _BEFORE,
            dataset=about["dataset"],
            budget=cell["budget"],
            retriever=cell["retriever"],
        )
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
    for cost, cap, unit in [
        ("median_us", "max_latency_us", "µs"),
        ("megabytes", "max_megabytes", "MB"),
    ]:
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
        "gate": "FAILS" if segment["fails_gate"] else "ok",
    }


def _legend(advice: Advice, shows_all: bool) -> str:
    caps = f" The caps are {' and '.join(advice.caps())}." if advice.caps() else ""
    more = "" if shows_all else " --budget N shows every segment of ten users or more."
    return (
        "Recall is on held-out rows. A row fails if it is clearly worse after correcting for this "
        f"retriever's other rows; the intervals are not corrected.{caps}{more}"
    )
