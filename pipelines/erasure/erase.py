"""Each place that holds users, and what erasing them does there. Any step may be repeated."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from upath import UPath

from assets.artifacts.storage import open_store as reach_store
from assets.artifacts.storage import owner_of
from assets.releases import Release
from pipelines.erasure.mentions import Mentions
from pipelines.erasure.results import erase_artifacts, erase_publications
from pipelines.erasure.tables import drop_users
from pipelines.project import Project
from recs_core.atomic import is_scratch, remove_leftovers
from recs_core.data.erased import spellings
from recs_core.errors import InputError
from recs_core.live.records import LONGEST_PAUSE_SECONDS, day_lock
from recs_core.reading.movielens import RELEASES
from recs_core.serving.exports.folder import RECOMMENDATIONS
from recs_core.serving.releases.versions import Versions
from recs_core.serving.state import open_store, state_beside
from recs_core.serving.state.base import StoreError, events_key
from warehouse.report import FILES, write_report
from warehouse.storage import publications
from warehouse.storage.erased import add_erased
from warehouse.storage.folder import locked
from warehouse.storage.rebuild import rebuild

OUT_OF_REACH = (
    "your log and its tables, from which later runs leave them out",
    "exports, lists and reports that were written or copied elsewhere, and backups",
    "what the models in service have learned from their rows, until the next run refits them",
    "fresh events at any --state that was not named here",
    "Dagster's logs, if its instance is not in SQLite",
)


def erase(project: Project, user_ids: Sequence[str], states: Sequence[str]) -> Iterator[str]:
    """It says what each step has removed."""
    folder, settings = project.folder, project.settings
    ids = spellings(user_ids)
    mentions = Mentions(ids)
    spared = _of_movielens(project)
    with locked(folder):
        add_erased(folder, user_ids)  # first, so that no later run can bring them back
        started = time.monotonic()

        for name, release in project.releases().items():
            if name not in spared:
                yield from _from_release(release, ids)
        beside = (state_beside(Path(release.to)) for release in settings.release)
        yield f"{_from_states([*beside, *states], user_ids):,} fresh events"
        for state in states:
            if "://" not in state and not Path(state).exists():
                yield f"nothing from {state}, since there is no such file"

        datasets = {*project.scheduled(), *(path.name for path in folder.history.glob("*"))}
        roots = {f"{project.store}/{name}" for name in datasets - spared} | {
            folder.artifacts.as_posix()
        }
        files = rows = 0
        for root in sorted(roots, reverse=True):
            owner = owner_of(project.store, folder) if root.startswith(project.store) else None
            deleted, dropped = erase_artifacts(folder, root, owner, ids, spared)
            files, rows = files + deleted, rows + dropped
        yield f"{files:,} cached files, and {rows:,} rows of judged lists and hits"

        if publications.published_names(folder) or folder.database.exists():
            erase_publications(folder, ids, mentions, spared)
            rebuild(folder)
        for form, name in FILES.items():
            remove_leftovers(folder.root / name)
            if (folder.root / name).exists():
                write_report(folder, form)
        texts = mentions.erase_from_folder(folder.alerts) + mentions.erase_from_folder(
            folder.dagster_home
        )
        yield f"any mention in the warehouse and the reports, and {texts:,} in logs and alerts"

        served = {own.served for own in settings.datasets.values() if own.served}
        records = sum(_from_records(each, ids, started) for each in sorted(served))
        yield f"{records:,} records of answers"


def _of_movielens(project: Project) -> set[str]:
    """Its users are nobody's customers, whatever their numbers."""
    own = {name for name, each in project.settings.datasets.items() if each.path}
    own |= {name for name, flags in project.remembered().items() if "path" in flags}
    return set(RELEASES) - own


def _from_release(release: Release, ids: Sequence[str]) -> Iterator[str]:
    places = (release.versions, Versions(release.trials.challenger_folder))
    yield f"their rows in {sum(each.erase(ids) for each in places):,} exports in {release.to}"
    if release.lists_folder:
        with reach_store(address := f"{release.lists_folder.rstrip('/')}/{RECOMMENDATIONS}"):
            remove_leftovers(path := UPath(address))
            rows = drop_users(path, ids) if path.exists() else 0
        yield f"{rows:,} rows of {address}"


def _from_states(states: Sequence[str], user_ids: Sequence[str]) -> int:
    users = [key for each in user_ids for key in (events_key(each, None), events_key(None, each))]
    try:
        return sum(asyncio.run(open_store(state).erase(users)) for state in states)
    except StoreError as error:
        raise InputError(f"fresh events were not erased ({error}). Run this again.") from None


def _from_records(served: str, ids: Sequence[str], started: float) -> int:
    """A service may still hold records from just before, so this waits until they are written."""
    dropped = 0
    with reach_store(served):
        if (root := UPath(served)).exists():
            time.sleep(max(0, started + LONGEST_PAUSE_SECONDS + 1 - time.monotonic()))
        for path in sorted(root.rglob("*.parquet*")):
            with day_lock(path.parent) if isinstance(path, Path) else nullcontext():
                if is_scratch(path.name):
                    path.unlink(missing_ok=True)
                else:
                    dropped += drop_users(path, ids, visitors=True)
    return dropped
