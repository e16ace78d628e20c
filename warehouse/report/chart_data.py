"""The points of each chart. Each has `x`, `y`, a `role`, and a `text` to read out."""

from warehouse.prose.grids import Row, at, duration, moment, share
from warehouse.report.view import View


def folds(view: View) -> list[Row]:
    return [
        _point(view, row, cut, row["recall"], f"in the period from {cut}")
        for row in at(view.results.folds, view.budget)
        if row["retriever"] in view.roles and (cut := moment(row["cut"]))
    ]


def budgets(view: View) -> list[Row]:
    """Who has each role differs from budget to budget."""
    points: list[Row] = []
    for own in (View(view.results, n) for n in view.results.budgets):
        for role, name in own.holders.items():
            if (cell := own.cells[name])["value"] is not None:
                point = _point(own, cell, own.budget, cell["value"], f"at N = {own.budget}")
                points.append({**point, "role": role})
    return points


def costs(view: View) -> list[Row]:
    """Each has a line of its own with its name on it, from the best down."""
    timed = (
        cell for cell in view.cells.values() if cell["median_us"] and cell["value"] is not None
    )
    points: list[Row] = []
    for cell in sorted(timed, key=lambda cell: -cell["value"]):
        time = cell["median_us"]
        point = _point(view, cell, time / 1000, cell["value"], f"in {duration(time)} a request")
        points.append({**point, "y": f"{share(cell['value'])} {cell['retriever']}"})
    return points


def _point(view: View, cell: Row, x: object, recall: float, where: str) -> Row:
    name = cell["retriever"]
    text = f"{name} has a recall of {share(recall)} {where}."
    return {"x": x, "y": round(recall, 5), "role": view.roles.get(name, "other"), "text": text}
