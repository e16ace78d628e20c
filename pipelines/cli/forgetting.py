"""`recs-bench forget`."""

from assets.artifacts.storage import owner_of, prune
from pipelines.project import Project
from recs_core.errors import unknown
from warehouse.report import write_report
from warehouse.storage import history, publications
from warehouse.storage.folder import locked
from warehouse.storage.rebuild import rebuild


def forget(project: Project, dataset: str) -> None:
    folder = project.folder
    # The history outlasts everything else, so a `forget` that was killed can be repeated.
    recorded = (path.parent.name for path in history.record_files(folder))
    known = {*project.remembered(), *publications.published_names(folder), *recorded}
    if dataset not in known:
        raise unknown("dataset", dataset, sorted(known))
    with locked(folder):
        project.remember({dataset: None})
        publications.path_of(folder, dataset).unlink(missing_ok=True)
        rebuild(folder)
        write_report(folder)
        prune(f"{project.store}/{dataset}", [], owner_of(project.store, folder))
