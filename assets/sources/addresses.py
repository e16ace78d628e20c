"""The outside files that an asset reads, as addresses that can stand in its definition."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from assets.sources import movielens
from assets.sources.files import databases
from assets.sources.files.paths import list_files
from assets.sources.files.table import naming

_MOVIELENS = "movielens://"
_TABLE = "#table="


def movielens_address(release: str, part: str) -> str:
    """`part` is `ratings` or `titles`."""
    return f"{_MOVIELENS}{release}/{part}"


def is_movielens(address: str) -> bool:
    return address.startswith(_MOVIELENS)


def table_address(path: str, table: str | None) -> str:
    return f"{path}{_TABLE}{table}" if table else path


def local_files(*addresses: str) -> list[Path]:
    """The files at these paths, folders and globs. MovieLens is looked up, never downloaded."""
    files: list[Path] = []
    for address in addresses:
        if is_movielens(address):
            release, part = address.removeprefix(_MOVIELENS).split("/")
            files += filter(None, [getattr(movielens.find(release), part)])
        else:
            files += list_files(address.partition(_TABLE)[0])
    return files


def checksums(address: str) -> list[str]:
    """Of the content of each file at an address."""
    table = address.partition(_TABLE)[2] or None
    return [_checksum(file, table) for file in local_files(address)]


def _checksum(file: Path, table: str | None) -> str:
    with naming(file), file.open("rb") as content:
        if databases.is_duckdb(content.peek(64)):
            return hashlib.sha256(databases.rows_checksum(file, table).encode()).hexdigest()
        return hashlib.file_digest(content, "sha256").hexdigest()


def stamps(files: Iterable[Path]) -> list[tuple[Path, int, int]]:
    """Each file's size and modification time: a cheap sign that it may have changed."""
    return [(file, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]


def own_stamps(addresses: Iterable[str]) -> list[tuple[Path, int, int]]:
    """Of the user's files alone. A download does not outdate the asset that made it."""
    return stamps(local_files(*(each for each in addresses if not is_movielens(each))))
