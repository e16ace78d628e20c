"""Erasing users from the artifacts and the publications of an output folder."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

import polars as pl
from upath import UPath

from assets.artifacts.storage import filesystem, is_artifact, is_claim, is_used_by, open_store
from pipelines.erasure.mentions import Mentions
from pipelines.erasure.tables import drop_users
from recs_core.atomic import remove_leftovers
from recs_core.errors import InputError
from warehouse.storage import history, publications
from warehouse.storage.folder import Folder


def erase_artifacts(
    folder: Folder, root: str, owner: str | None, ids: Sequence[str], spared: Collection[str]
) -> tuple[int, int]:
    """Artifacts are a cache, so they go. The files that the views and `compare` read stay, without
    the users' rows. Returns how many files went, and how many such rows.
    The `spared` datasets are left alone.
    """
    read = {filesystem(address)[1]: address for address in _files_in_use(folder)}
    deleted = dropped = 0
    with open_store(root) as (store, path):
        store.invalidate_cache()
        artifacts = defaultdict[PurePosixPath, list[str]](list)
        for file in map(PurePosixPath, store.find(path)):
            is_spared = any(file.is_relative_to(f"{path}/{name}") for name in spared)
            if is_artifact(file.parent) and not is_spared:
                artifacts[file.parent].append(file.name)
        for parent, names in artifacts.items():
            if owner and not is_used_by(owner, names):
                continue
            for name in sorted(names, key="manifest.json".__ne__):  # without it, none is reused
                if address := read.get(f"{parent}/{name}"):
                    dropped += drop_users(UPath(address), ids)
                elif not is_claim(name):
                    store.rm_file(f"{parent}/{name}")
                    deleted += 1
    return deleted, dropped


def _files_in_use(folder: Folder) -> set[str]:
    files = {file for record in history.records(folder) for file in record.hit_files}
    for name in publications.published_names(folder):
        if found := publications.find(folder, name):
            files |= {found.held_out_file or "", *(f for own in found.top_files for f in own)}
            for lists, hit_files, items_file in found.folds():
                files |= {items_file, *hit_files, *(f for _, _, own in lists for f in own)}
    return files - {""}


def erase_publications(
    folder: Folder, ids: Sequence[str], mentions: Mentions, spared: Collection[str]
) -> None:
    for name in sorted({*publications.published_names(folder)} - {*spared}):
        remove_leftovers(path := publications.path_of(folder, name))
        if not (publication := publications.find(folder, name)):
            raise InputError(f"{path} is damaged. Run {name} again or forget it, and then erase.")
        tables = publications.read_tables(folder, name)
        notes = pl.Series("note", map(mentions.erased, tables["notes"]["note"]), pl.String)
        tables["notes"] = tables["notes"].with_columns(notes)
        tables["example"] = tables["example"].remove(pl.col("user_id").is_in(ids))
        publications.commit(folder, publication, tables)
