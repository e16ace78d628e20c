"""The download cache: one folder of unpacked files for each release, with a receipt."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from recs_core.errors import InputError
from recs_core.limits import user_cache
from recs_core.reading.movielens.checksums import SourceError, digest, verify
from recs_core.reading.movielens.releases import Release

ORIGIN = "the download cache"
RECEIPT = "receipt.json"
ALWAYS_HASHED_BYTES = 32_000_000
"""A larger file is hashed again only when its size or modification time has changed."""


@dataclass(frozen=True)
class Files:
    """A release on disk, in MovieLens's own formats."""

    ratings: Path
    titles: Path | None
    origin: str
    official: bool
    """Whether the ratings were verified against a pinned checksum."""
    profiles: Path | None = None

    @classmethod
    def inside(cls, folder: Path, release: Release, origin: str, *, official: bool) -> Self:
        def present(name: str | None) -> Path | None:
            return folder / name if name and (folder / name).is_file() else None

        titles, profiles = present(release.titles), present(release.profiles)
        return cls(folder / release.ratings, titles, origin, official, profiles)


def entry(release: Release) -> Path:
    if not (root := user_cache()):
        raise InputError("there is no home folder to download to. Set RECS_BENCH_CACHE.")
    return root / "movielens" / release.name


def read(release: Release) -> Files:
    """The cached files, if they are still as they were written."""
    folder = entry(release)
    try:
        receipt = json.loads((folder / RECEIPT).read_bytes())
        for name in {release.ratings, *receipt}:
            sha256, stamp = receipt[name]
            path = folder / name
            if path.stat().st_size <= ALWAYS_HASHED_BYTES or _stamp(path) != stamp:
                verify(path, sha256)
        verify(folder / release.ratings, release.ratings_sha256)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise SourceError(f"{folder} is incomplete or unreadable") from error
    return _files(release, ORIGIN)


def write(release: Release, origin: str, unpack: Callable[[Path], None]) -> Files:
    """Have `unpack` fill an empty folder with verified files, and make that the cache entry."""
    from filelock import FileLock  # Slow to import, and a cache hit takes no lock.

    folder = entry(release)
    partial = f"{release.name}.partial-"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            with suppress(SourceError):
                return read(release)  # Another process got here first.
            for left_by_a_killed_run in folder.parent.glob(f"{partial}*"):
                shutil.rmtree(left_by_a_killed_run)
            with TemporaryDirectory(prefix=partial, dir=folder.parent) as scratch:
                staged = Path(scratch, release.name)
                staged.mkdir()
                unpack(staged)
                _seal(release, staged)
                if folder.exists():
                    folder.rename(Path(scratch, "damaged"))
                staged.rename(folder)
    except OSError as error:
        raise SourceError(f"{error} (RECS_BENCH_CACHE chooses the cache folder)") from error
    return _files(release, origin)


def _seal(release: Release, folder: Path) -> None:
    """Keep only the files that are read, and record what they were."""
    verify(folder / release.ratings, release.ratings_sha256)
    receipt = {}
    for path in sorted(folder.iterdir()):
        if path.name in release.files:
            receipt[path.name] = digest(path), _stamp(path)
        else:
            path.unlink()
    (folder / RECEIPT).write_text(json.dumps(receipt))


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _files(release: Release, origin: str) -> Files:
    pinned = bool(release.archive_sha256 or release.ratings_sha256)
    return Files.inside(entry(release), release, origin, official=pinned)
