"""Where a table comes from: files or a database, a frame, a MovieLens release or `demo`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import PurePath
from typing import Any

import polars as pl

from recs_core.data.cells import as_ids
from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.reading import files
from recs_core.reading.addresses import movielens_address, own_stamps, source_files
from recs_core.reading.cleaning.cleaner import Log, clean, clean_batches
from recs_core.reading.cleaning.frames import as_frame
from recs_core.reading.cleaning.roles import HEAD_ROWS, find_roles
from recs_core.reading.demo import Demo
from recs_core.reading.files.items import item_column
from recs_core.reading.files.paths import at_home
from recs_core.reading.queries.address import Address, is_plain_path, without_password


class Source(ABC):
    """One table, which may be read as a log, as attributes, as a list of items or as titles."""

    @property
    def address(self) -> str | None:
        """Of its files, whose content then stands for it in an artifact's version."""
        return None

    @abstractmethod
    def log(self, settings: LogSettings) -> Log: ...

    def roles(self, settings: LogSettings) -> dict[str, str] | None:
        """From its first rows alone. None if they cannot be found now."""
        return None

    def has_time_column(self, settings: LogSettings) -> bool:
        roles = self.roles(settings)
        return settings.time != "none" if roles is None else "time" in roles

    def attributes(self, id_name: object) -> pl.DataFrame | None:
        """None if a built-in dataset lacks this file."""
        return None

    def attribute_names(self, id_name: object) -> list[str] | None:
        """The columns of `attributes`, if they can be told at once."""
        return None

    def item_ids(self) -> pl.Series:
        raise InputError("this is no list of items.")

    def titles(self) -> list[pl.DataFrame]:
        return []

    def titles_in_log(self, settings: LogSettings) -> list[pl.DataFrame]:
        return []


@dataclass(frozen=True)
class Location(Source):
    path: str
    """A file, folder or glob, here or in a store; or a database. It may name a table or a query."""

    @property
    def address(self) -> str:
        return self.path

    def log(self, settings: LogSettings) -> Log:
        return files.read_log(self.path, settings)

    def roles(self, settings: LogSettings) -> dict[str, str] | None:
        # An unreadable file fails its own dataset when that runs, and no other before then.
        with suppress(InputError, OSError):
            if files.is_remote(Address.of(self.path).path):
                return _remote_roles(self.path, settings.model_dump_json())
            return files.detect_roles(self.path, settings)
        return None

    def attributes(self, id_name: object) -> pl.DataFrame:
        return files.read_attributes(self.path, id_name)

    def attribute_names(self, id_name: object) -> list[str] | None:
        with suppress(InputError, OSError):
            return _attribute_names(self.path, id_name, *own_stamps([self.path]))
        return None

    def item_ids(self) -> pl.Series:
        return files.read_item_ids(self.path)

    def titles(self) -> list[pl.DataFrame]:
        paths = source_files(self.path) if is_plain_path(self.path) else [self.path]
        return [files.read_titles(str(each)) for each in paths]

    def titles_in_log(self, settings: LogSettings) -> list[pl.DataFrame]:
        return files.read_log_titles(self.path, settings)


@lru_cache(32)
def _attribute_names(path: str, id_name: object, *stamps: object) -> list[str]:
    return files.read_attributes(path, id_name).columns


@cache
def _remote_roles(path: str, settings: str) -> dict[str, str]:
    """Once a process, since the UI looks for changes every few seconds."""
    return files.detect_roles(path, LogSettings.model_validate_json(settings))


@dataclass(frozen=True)
class MovieLens(Source):
    """One file of a release, which has been fetched by the time that it is read."""

    release: str
    part: str = "ratings"

    @property
    def address(self) -> str:
        return movielens_address(self.release, self.part)

    def log(self, settings: LogSettings) -> Log:
        return self._files()[0].log(settings)

    def attributes(self, id_name: object) -> pl.DataFrame | None:
        return next((each.attributes(id_name) for each in self._files()), None)

    def titles(self) -> list[pl.DataFrame]:
        return [table for each in self._files() for table in each.titles()]

    def _files(self) -> list[Location]:
        return [Location(str(file)) for file in source_files(self.address)]


@dataclass(frozen=True)
class Generated(Source):
    demo: Demo

    def log(self, settings: LogSettings) -> Log:
        as_time = pl.col("time").cast(pl.Datetime("ns"))
        return clean_batches((rows.with_columns(as_time) for rows in self.demo.batches()), settings)

    def titles_in_log(self, settings: LogSettings) -> list[pl.DataFrame]:
        return [self.demo.titles()]


@dataclass(frozen=True, eq=False)
class Frame(Source):
    rows: pl.DataFrame

    def log(self, settings: LogSettings) -> Log:
        return clean(self.rows, settings)

    def roles(self, settings: LogSettings) -> dict[str, str]:
        return find_roles(self.rows.head(HEAD_ROWS), settings)[0]

    def attributes(self, id_name: object) -> pl.DataFrame:
        return self.rows

    def attribute_names(self, id_name: object) -> list[str]:
        return self.rows.columns

    def item_ids(self) -> pl.Series:
        ids = as_ids(self.rows[item_column(self.rows.columns)])
        return ids.drop_nulls().unique(maintain_order=True)


def as_source(given: Any) -> Source:
    """From a path, or from a Polars or pandas frame."""
    if isinstance(given, str | PurePath):
        return Location(
            without_password(str(given) if files.is_remote(given) else str(at_home(given)))
        )
    return Frame(as_frame(given))


def as_id_source(given: Any) -> Source:
    """The same, or from the ids themselves."""
    if isinstance(given, Iterable) and not isinstance(given, str) and not hasattr(given, "columns"):
        return Frame(pl.Series("item", list(given), strict=False).to_frame())
    return as_source(given)
