"""The outside files and queries that an asset reads, as addresses in its definition."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from recs_core.reading import movielens
from recs_core.reading.files import databases
from recs_core.reading.files.paths import (
    File,
    first_bytes,
    folder_keys,
    is_remote,
    list_files,
    seekable,
)
from recs_core.reading.files.table import naming
from recs_core.reading.queries.address import Address
from recs_core.reading.queries.snapshot import snapshot

_MOVIELENS = "movielens://"


def movielens_address(release: str, part: str) -> str:
    """`part` is `ratings`, `titles` or `profiles`."""
    return f"{_MOVIELENS}{release}/{part}"


def is_movielens(address: str) -> bool:
    return address.startswith(_MOVIELENS)


def source_files(*addresses: str) -> list[File]:
    """The files at these paths, folders and globs. MovieLens is looked up, never downloaded."""
    files: list[File] = []
    for address in addresses:
        if is_movielens(address):
            release, part = address.removeprefix(_MOVIELENS).split("/")
            files += filter(None, [getattr(movielens.find(release), part)])
        elif not (own := Address.of(address)).database:
            files += list_files(own.path)
    return files


def checksums(address: str) -> list[str]:
    """Of the content of each file at an address, and of any keys in its folders' names."""
    own = Address.of(address)
    if own.needs_sql:
        with naming(own):
            return [snapshot(own).checksum]
    return [_checksum(file, own.table) + _keys(own.path, file) for file in source_files(address)]


def _keys(path: str, file: File) -> str:
    keys = {} if is_movielens(path) else folder_keys(path, file)
    return f" {keys}" if keys else ""


def _checksum(file: File, table: str | None) -> str:
    with naming(file):
        if databases.is_duckdb(first_bytes(file, 64)):
            return hashlib.sha256(databases.rows_checksum(file, table).encode()).hexdigest()
        with seekable(file) as content:
            return hashlib.file_digest(cast(Any, content), "sha256").hexdigest()


def stamps(files: Iterable[File]) -> list[tuple[Path, int, int]]:
    """Each local file's size and modification time: a cheap sign that it may have changed."""
    local = (file for file in files if isinstance(file, Path))
    return [(file, (status := file.stat()).st_size, status.st_mtime_ns) for file in local]


def own_stamps(addresses: Iterable[str]) -> list[tuple[Path, int, int]]:
    """The UI asks every few seconds, so no store is asked. Nor does a download outdate an asset."""
    return stamps(
        source_files(*(each for each in addresses if not is_remote(Address.of(each).path)))
    )
