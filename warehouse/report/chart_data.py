"""The points of each chart. Each has `x`, `y`, a `name`, a `role`, and a `text` to read out."""

from warehouse.prose.grids import Row, at, duration, moment
from warehouse.report.view import View


def folds(view: View) -> list[Row]:
    return [
        _point(view, row, cut, row["recall"], f"in the period from {cut}")
        for row in at(view.results.folds, view.budget)
        if row["retriever"] in view.roles and (cut := moment(row["cut"]))
    ]


def budgets(view: View) -> list[Row]:
    return [
        _point(view, cell, cell["budget"], cell["value"], f"at N = {cell['budget']}")
        for cell in view.results.cells
        if cell["retriever"] in view.roles and cell["value"] is not None
    ]


def costs(view: View) -> list[Row]:
    """Labels go to those with a role first, and then from the best down, while there is room."""
    cells = sorted(view.cells.values(), key=lambda cell: cell["retriever"] not in view.roles)
    return [
        _point(view, cell, time, cell["value"], f"in {duration(time)} a request")
        for cell in cells
        if (time := cell["median_us"]) and cell["value"] is not None
        if not cell["choice"] or cell["retriever"] in view.roles
    ]


def _point(view: View, cell: Row, x: object, recall: float, where: str) -> Row:
    name = cell["retriever"]
    text = f"{name} has a recall of {recall:.3f} {where}."
    role = view.roles.get(name, "other")
    return {"x": x, "y": round(recall, 5), "name": name, "role": role, "text": text}
