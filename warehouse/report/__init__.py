"""The report."""

from pathlib import Path

from warehouse.folder import Folder, write_whole


def write_report(folder: Folder, form: str = "html") -> Path:
    path = folder.root / "report.html"
    write_whole(path, b"")
    return path
