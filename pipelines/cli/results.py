"""What `run` and `compare` print. The answer comes last, so that it is what stays on the screen."""

from collections.abc import Sequence

import polars as pl
from duckdb import DuckDBPyConnection

from pipelines.cli.terminal import console, print_grid, print_prose
from warehouse.prose import grids
from warehouse.prose.advice import Advice
from warehouse.prose.answer import Answer
from warehouse.prose.grids import Row, number
from warehouse.prose.ranker import RankerFindings
from warehouse.storage.database import named_query, rows
from warehouse.storage.history import Record

_SMALL_SUITE = 16
_LEADERS = 3


def print_tables(
    db: DuckDBPyConnection, advice: Advice, reading: Sequence[str], timed: bool, everything: bool
) -> None:
    out = console()
    about = advice.about
    dataset = advice.about["dataset"]
    out.print(f"\n{dataset}{' (synthetic data)' * about['synthetic']}", style="bold underline")
    print_prose(out, _account(advice))
    whom = advice.judged if advice.has_context else "the users who have a history"
    same = "the same requests" if advice.has_context else "the same users"
    recall_title = f"Candidate recall, for {whom}"
    for line in [*reading, *(note.text for note in advice.notes if not note.warns)]:
        print_prose(out, line, "dim")

    recall = named_query(db, "recall_cells", dataset)
    names = {cell["retriever"] for cell in recall}
    shown = names if everything or len(names) <= _SMALL_SUITE else _leaders(recall, advice)

    def cells(query: str) -> list[Row]:
        return [cell for cell in named_query(db, query, dataset) if cell["retriever"] in shown]

    if shown == names:
        legend = f"{grids.RECALL_LEGEND} {grids.MARKS_LEGEND}"
        print_grid(out, recall_title, grids.recall_grid(recall, marked=True), legend)
    else:
        leaders = grids.grid(cells("recall_cells"), lambda cell: number(cell["recall"]))
        rest = f"These are the leaders. --all shows all {len(names)} retrievers."
        print_grid(out, recall_title, leaders, rest)
    if weighted := cells("weighted_cells"):
        shares = grids.grid(weighted, lambda cell: number(cell["value"]))
        print_grid(out, f"The share of all held-out weight that is reached, for {same}", shares)
    if about["folds"] > 1:
        n = grids.usual_budget(cell["budget"] for cell in recall)
        by_fold = grids.fold_grid(cells("fold_cells"), n)
        print_grid(out, f"Recall at N = {n} after each fold's cut, for {same}", by_fold)
    if timed and (times := cells("latency_cells")):
        title = f"Latency of one request in µs, median (p95), on this {times[0]['cpu']}"
        print_grid(out, title, grids.latency_grid(times))
    if ranked := RankerFindings.read(db, about):
        print_grid(out, f"{ranked.title}, for {whom}", ranked.grid(), ranked.legend)

    out.print(f"\nFindings, for {whom}", style="bold")
    for finding in [*_findings(db, dataset), *(ranked.findings() if ranked else ())]:
        print_prose(out, f"- {finding}")


def _account(advice: Advice) -> str:
    about = advice.about
    split = advice.split()
    return (
        f"{about['rows_read'] - about['rows_dropped']:,} rows kept of {about['rows_read']:,}. "
        f"Split {split}: {about['train_rows']:,} train rows, {about['held_out_rows']:,} held out, "
        f"{about['judged_users']:,} judged users"
        f"{' (counted once in each fold)' * (about['folds'] > 1)}, "
        f"{about['items']:,} items. {advice.placement()}"
    ).rstrip()


def _leaders(recall: Sequence[Row], advice: Advice) -> set[str]:
    """The best few and the best generator at each budget, what is advised, and the baseline."""
    names = {advice.about["baseline"], *(cell["retriever"] for cell in advice.cells)}
    for n in {cell["budget"] for cell in recall}:
        ranked = sorted(grids.at(recall, n), key=lambda cell: -cell["recall"])
        generator = next(cell for cell in ranked if cell["delta"] is None)
        names |= {cell["retriever"] for cell in [*ranked[:_LEADERS], generator]}
    return names


def _findings(db: DuckDBPyConnection, dataset: str) -> list[str]:
    query = "FROM findings WHERE dataset = $dataset AND topic IN $topics ORDER BY number"
    topics = ["when_merges_gain", "best_single"]
    findings = [row["answer"] for row in rows(db, query, dataset=dataset, topics=topics)]
    if not (auto := named_query(db, "auto_cells", dataset)):
        return findings
    gains = ", ".join(f"{cell['gain']:+.3f} at N = {cell['budget']}" for cell in auto)
    tuning = f"{auto[0]['retriever']} against the best retriever that was not tuned: {gains}."
    return [tuning, *findings]


def print_advice(advice: Advice) -> None:
    out = console()
    out.print(f"\nAdvice for {advice.about['dataset']}", style="bold underline")
    print_prose(out, advice.summary(), "bold")
    if answers := Answer.by_budget(advice):
        print_grid(out, "", advice.grid(), advice.method())
        answer = answers[n := advice.main_budget(answers)]
        print_prose(out, f"At N = {n}, {answer.why()}")
        print_prose(out, f"{answer.name} at N = {n}: {answer.made_of()}", "dim")
        if answer.rule_costs:
            print_prose(out, answer.rules())
    if advice.live:
        out.print(f"\nDid it work for {advice.about['dataset']}?", style="bold")
    for paragraph in advice.live:
        print_prose(out, paragraph)
    for warning in advice.warnings():
        out.print()
        print_prose(out, str(warning), "yellow")


def print_comparison(before: Record, after: Record, cells: pl.DataFrame, caption: str) -> None:
    def shown(column: str, value: object) -> str:
        forms = {"before": ".4f", "after": ".4f", "p_holm": ".3g", "retriever": "", "budget": ""}
        return "" if value is None else format(value, forms.get(column, "+.4f"))

    body = [[shown(*cell) for cell in row.items()] for row in cells.iter_rows(named=True)]
    runs = " and ".join(f"{run.run_id[:8]} ({run.recorded_at[:16]} UTC)" for run in (before, after))
    print_grid(
        console(), f"Recall on {after.dataset} in runs {runs}", [cells.columns, *body], caption
    )
