"""The rows that the page hands to the charts, under the names that their specifications use."""

from warehouse.grids import Row
from warehouse.report.results import Results


def chart_data(results: Results) -> dict[str, list[Row]]:
    roles = results.highlights
    rank = {(cell["retriever"], cell["budget"]): i for i, cell in enumerate(results.cells)}
    segments = [row["segment"] for row in results.segments]
    return {
        "cells": [
            _rounded(cell, role=roles.get(cell["retriever"], "other")) for cell in results.cells
        ],
        "overlap": [
            _rounded(r, row=rank[r["generator"], r["budget"]], column=rank[r["other"], r["budget"]])
            for r in results.overlap
        ],
        "segments": [
            _rounded(r, row=rank[r["retriever"], r["budget"]], column=segments.index(r["segment"]))
            for r in results.segment_recall
        ],
    }


def _rounded(cell: Row, /, **more: object) -> Row:
    """Digits that no chart can show would only make the file larger."""
    return {k: round(v, 5) if isinstance(v, float) else v for k, v in cell.items()} | more
