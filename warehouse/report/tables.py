"""The report's tables, as rows of text that either form can lay out."""

from warehouse.advice import difference
from warehouse.grids import MISSING, Grid, from_records, grid, number
from warehouse.report.results import Results, at


def signed(value: float | None) -> str:
    return number(value, "+z.3f")


def percent(share: float | None) -> str:
    """Small shares keep a decimal, so that a weak result does not read as none."""
    return number(share, ".1%" if share and share < 0.1 else ".0%")


def versus_baseline(results: Results, budget: int) -> Grid:
    return from_records(
        {
            "segment": row["segment"].replace("_history", " history"),
            "users": f"{row['users']:,}",
            "recall": number(row["recall"]),
            "baseline": number(row["baseline_recall"]),
            "difference (95%)": difference(row),
            "folds won": f"{row['folds_won']} of {row['folds']}" if row["folds"] > 1 else MISSING,
            "verdict": "loses" if row["fails_gate"] else row["verdict"],
        }
        for row in at(results.versus_baseline, budget)
    )


def auto(results: Results) -> Grid:
    return from_records(
        {
            "choice": cell["choice"],
            "N": str(cell["budget"]),
            "recall": number(cell["recall"]),
            "gain": signed(cell["gain"]),
            "standard error": number(cell["std_error"]),
            "over": cell["best_untuned"],
        }
        for cell in results.auto
    )


def deltas(results: Results, budget: int, rival: str) -> Grid:
    """Each merge against its `rival`: "best_single" or "best_member"."""
    suffix = "_vs_best_single" if rival == "best_single" else ""
    folds = results.about["folds"]
    return from_records(
        {
            "merge": cell["retriever"],
            "against": cell[rival],
            "delta": signed(cell[f"delta{suffix}"]),
            "95% from": signed(cell[f"ci_low{suffix}"]),
            "to": signed(cell[f"ci_high{suffix}"]),
            "folds won": f"{cell[f'folds_won{suffix}']} of {folds}" if folds > 1 else MISSING,
            "verdict": cell[f"verdict{suffix}"],
        }
        for cell in at(results.merges, budget)
    )


def trades(results: Results, budget: int) -> Grid:
    return from_records(
        {
            "merge": cell["retriever"],
            "gained": number(cell["gained"]),
            "displaced": number(cell["displaced"]),
            "delta": signed(cell["delta"]),
            "ceiling": number(cell["union_recall"]),
        }
        for cell in at(results.merges, budget)
    )


def overlap(results: Results, budget: int) -> Grid:
    names = [cell["retriever"] for cell in at(results.cells, budget) if cell["kind"] == "single"]
    shares = {(row["generator"], row["other"]): row for row in at(results.overlap, budget)}
    return from_records(
        {"": name}
        | {other: percent(shares.get((name, other), {}).get("overlap")) for other in names}
        for name in names
    )


def front(results: Results, budget: int) -> Grid:
    return from_records(
        {
            "on the front": cell["retriever"],
            "recall": number(cell["recall"]),
            "µs": number(cell["median_us"], ",.0f"),
        }
        for cell in at(results.cells, budget)
        if cell["on_front"]
    )


def segments(results: Results) -> Grid:
    return from_records(
        {
            "segment": f"{row['segment']}: {row['definition']}",
            "users": number(row["users"], ","),
            "held-out rows": number(row["held_out_rows"], ","),
        }
        for row in results.segments
    )


def segment_recall(results: Results, budget: int) -> Grid:
    recall = {
        (r["retriever"], r["segment"]): r["recall"] for r in at(results.segment_recall, budget)
    }
    return _by_retriever(results, budget, [row["segment"] for row in results.segments], recall)


def metrics(results: Results, budget: int, *only: str) -> Grid:
    values = {(r["retriever"], r["metric"]): r["value"] for r in at(results.metrics, budget)}
    return _by_retriever(results, budget, [*only] or sorted({name for _, name in values}), values)


def selection(results: Results, budget: int) -> Grid:
    return from_records(
        {
            "merge": row["retriever"] if row["step"] == 1 else "",
            "member": row["member"],
            "adds": signed(row["gain"]),
            "recall so far": number(row["validation_recall"]),
            "µs a request": number(row["member_us"], ",.0f"),
        }
        for row in at(results.selection, budget)
    )


def spread(results: Results) -> Grid:
    return grid(results.spread, lambda cell: f"{number(cell['mean'])} ± {number(cell['std'])}")


def _by_retriever(
    results: Results, budget: int, columns: list[str], values: dict[tuple[str, str], float]
) -> Grid:
    names = (cell["retriever"] for cell in at(results.cells, budget))
    return from_records(
        {"retriever": name} | {column: number(values.get((name, column))) for column in columns}
        for name in names
    )
