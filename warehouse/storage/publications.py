"""A dataset's committed results: one zip of a manifest and its small tables, replaced whole."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from io import BytesIO
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import polars as pl

from recs_core.atomic import replacing
from recs_core.errors import InputError, check_format, unknown
from warehouse.storage.folder import Folder

FORMAT = 4
ALL_FOLDS = 0
_EARLIER_DEFAULTS = {"allow_repeats": False, "binarize": False, "split": None}
DAMAGE = (OSError, BadZipFile, EOFError, KeyError, TypeError, json.JSONDecodeError, UnicodeError)


class FoldFiles(NamedTuple):
    """The files behind one fold's rows in the views."""

    list_files: list[tuple[str, int, list[str]]]
    hit_files: list[str]
    items_file: str = ""
    """Its catalogue. The latest fold's is the table `items`."""

    def readdressed(self, change: Callable[[str], str]) -> "FoldFiles":
        lists = [(name, n, list(map(change, files))) for name, n, files in self.list_files]
        return FoldFiles(
            lists, list(map(change, self.hit_files)), self.items_file and change(self.items_file)
        )


def in_fold(asset: str, number: int) -> str:
    """A key of `Publication.artifacts`. The latest fold's have the plain names."""
    return asset if number == 1 else f"{asset}@{number}"


@dataclass(frozen=True)
class Publication:
    dataset: str
    key: str
    artifacts: dict[str, str]
    """The address of each asset's artifact: a consistent set that passed its checks."""
    previous_artifacts: list[str]
    """Those of the results that these replaced, which an open reader may still be using."""
    list_files: list[tuple[str, int, list[str]]]
    """For each retriever and budget, the files whose lists start with its candidates."""
    hit_files: list[str]
    sources: dict[str, list[str]] = field(default_factory=dict)
    """The checksums of the user's files that the results rest on, by address."""
    settings: str | None = None
    """A digest of the dataset's settings."""
    held_out_file: str | None = None
    has_weights: bool = False
    earlier_folds: list[FoldFiles] = field(default_factory=list)
    """Of a backtest. `list_files` and `hit_files` are the latest fold's."""
    top_files: list[list[str]] = field(default_factory=list)
    """With a ranker, each fold's top lists."""
    inferred: dict[str, Any] = field(default_factory=dict)
    """The defaults that came from the log. Later runs keep them."""
    has_context: bool = False
    """Then its files number the requests."""
    unavailable: str | None = None
    """The file of that rule, which each export reads afresh."""
    format: int = FORMAT

    @property
    def is_outdated(self) -> bool:
        """Then its tables need the migration, and its artifacts are not read."""
        return self.format < FORMAT

    @property
    def is_backtest(self) -> bool:
        return in_fold("split", ALL_FOLDS) in self.artifacts

    def folds(self) -> list[FoldFiles]:
        return [FoldFiles(self.list_files, self.hit_files), *starmap(FoldFiles, self.earlier_folds)]

    def readdressed(self, change: Callable[[str], str]) -> "Publication":
        latest, *earlier = (fold.readdressed(change) for fold in self.folds())
        return replace(
            self,
            artifacts={name: change(address) for name, address in self.artifacts.items()},
            previous_artifacts=list(map(change, self.previous_artifacts)),
            list_files=latest.list_files,
            hit_files=latest.hit_files,
            held_out_file=self.held_out_file and change(self.held_out_file),
            earlier_folds=earlier,
            top_files=[list(map(change, files)) for files in self.top_files],
        )


def path_of(folder: Folder, dataset: str) -> Path:
    return folder.published / f"{dataset}.zip"


def published_names(folder: Folder) -> list[str]:
    return sorted(path.stem for path in folder.published.glob("[!.]*.zip"))


def commit(folder: Folder, publication: Publication, tables: Mapping[str, pl.DataFrame]) -> None:
    with (
        replacing(path_of(folder, publication.dataset)) as scratch,
        ZipFile(scratch, "w") as bundle,
    ):
        manifest = asdict(publication.readdressed(folder.shorten))
        bundle.writestr("manifest.json", json.dumps(manifest))
        for name, table in tables.items():
            table.write_parquet(content := BytesIO())
            bundle.writestr(f"{name}.parquet", content.getvalue())


def amend(
    folder: Folder, dataset: str, results_key: str, tables: Mapping[str, pl.DataFrame]
) -> bool:
    """Replace some tables of the results with that key. Returns whether that changed anything."""
    publication = require(folder, dataset)
    if publication.key != results_key:
        raise InputError(f"{dataset}/published is out of date. Materialize it first.")
    stored = read_tables(folder, dataset)
    if all(name in stored and table.equals(stored[name]) for name, table in tables.items()):
        return False
    commit(folder, publication, stored | dict(tables))
    return True


def find(folder: Folder, dataset: str) -> Publication | None:
    """The dataset's publication, if there is one and it is whole."""
    path = path_of(folder, dataset)
    with suppress(*DAMAGE), ZipFile(path) as bundle:
        manifest = json.loads(bundle.read("manifest.json"))
        check_format(manifest["format"], FORMAT, path)
        if manifest["format"] < FORMAT:
            manifest.pop("plans", None)
            manifest.setdefault("inferred", _EARLIER_DEFAULTS)
        return None if bundle.testzip() else Publication(**manifest).readdressed(folder.expand)
    return None


def require(folder: Folder, dataset: str | None) -> Publication:
    """The named dataset's publication, or the only one."""
    names = published_names(folder)
    if not names:
        raise InputError(f"{folder.root} has no results. Make them with `recs-bench run`.")
    if dataset is None and len(names) > 1:
        raise InputError(f"name one with --dataset: {', '.join(names)}.")
    dataset = dataset or names[0]
    if dataset not in names:
        raise unknown("published dataset", dataset, names)
    if publication := find(folder, dataset):
        return publication
    raise InputError(f"{path_of(folder, dataset)} is damaged. Run {dataset} again.")


def read_tables(folder: Folder, dataset: str) -> dict[str, pl.DataFrame]:
    with ZipFile(path_of(folder, dataset)) as bundle:
        names = (name for name in bundle.namelist() if name.endswith(".parquet"))
        return {Path(name).stem: pl.read_parquet(bundle.read(name)) for name in names}
