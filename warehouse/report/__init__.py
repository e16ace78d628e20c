"""The report: one page on every published dataset, made from the warehouse alone."""

from pathlib import Path

from recs_core.atomic import write_whole
from warehouse.storage.folder import Folder

FILES = {"html": "report.html", "markdown": "report.md"}


def write_report(folder: Folder, form: str = "html") -> Path:
    """Write the report into `folder` as "html" or "markdown", and return its path."""
    # Importing this package must cost nothing: most commands never render.
    from warehouse.report.page import render
    from warehouse.report.results import read_results
    from warehouse.storage.migration import connect_current

    path = folder.root / FILES[form]
    with connect_current(folder) as db:
        datasets = read_results(db)
    write_whole(path, render(datasets, form).encode())
    return path
