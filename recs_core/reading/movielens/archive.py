"""Checking a MovieLens archive and taking the files that are needed out of it."""

import shutil
import zlib
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile, is_zipfile

from recs_core.reading.movielens.checksums import SourceError, read_md5, verify
from recs_core.reading.movielens.releases import Release


def unpack(release: Release, archive: Path, into: Path) -> None:
    """Check `archive` against its pinned checksum, or else a `.md5` beside it, and unpack it."""
    if not is_zipfile(archive):
        raise SourceError(f"{archive.name} is not a zip archive: an error page, or cut off")
    if release.archive_sha256:
        verify(archive, release.archive_sha256)
    elif (md5 := archive.with_suffix(".zip.md5")).is_file():
        verify(archive, read_md5(md5), "md5")
    try:
        with ZipFile(archive) as zipped:
            _extract(release, zipped, into)
    except (BadZipFile, EOFError, zlib.error) as error:
        raise SourceError(f"{archive.name} is damaged: {error}") from error


def _extract(release: Release, zipped: ZipFile, into: Path) -> None:
    entries = zipped.namelist()
    for entry in entries:
        # Windows paths are the stricter reading: either slash separates, and drives count.
        path = PureWindowsPath(entry)
        if path.anchor or ".." in path.parts:
            raise SourceError(f"{release.archive} has an entry that leaves its folder: {entry!r}")
    if f"{release.folder}/{release.ratings}" not in entries:
        raise SourceError(f"{release.archive} holds no {release.folder}/{release.ratings}")
    for name in release.files:
        if (entry := f"{release.folder}/{name}") in entries:
            with zipped.open(entry) as packed, (into / name).open("wb") as plain:
                shutil.copyfileobj(packed, plain)
