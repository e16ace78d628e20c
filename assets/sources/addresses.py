"""The outside files that an asset reads, as addresses that can stand in its definition."""

from collections.abc import Iterable
from pathlib import Path

from assets.sources import movielens
from assets.sources.files.paths import list_files

_MOVIELENS = "movielens://"


def movielens_address(release: str, part: str) -> str:
    """`part` is `ratings` or `titles`."""
    return f"{_MOVIELENS}{release}/{part}"


def local_files(*addresses: str) -> list[Path]:
    """The files at these paths, folders and globs. MovieLens is looked up, never downloaded."""
    files: list[Path] = []
    for address in addresses:
        if address.startswith(_MOVIELENS):
            release, part = address.removeprefix(_MOVIELENS).split("/")
            files += filter(None, [getattr(movielens.find(release), part)])
        else:
            files += list_files(address)
    return files


def stamps(files: Iterable[Path]) -> list[tuple[Path, int, int]]:
    """Each file's size and modification time: a cheap sign that it may have changed."""
    return [(file, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]


def own_stamps(addresses: Iterable[str]) -> list[tuple[Path, int, int]]:
    """Of the user's files alone. A download does not outdate the asset that made it."""
    return stamps(local_files(*(each for each in addresses if not each.startswith(_MOVIELENS))))
