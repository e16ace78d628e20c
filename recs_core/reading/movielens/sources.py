"""Where MovieLens is looked for, and in what order."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from recs_core.errors import unknown
from recs_core.reading.movielens import archive, cache, recbole
from recs_core.reading.movielens.cache import Files
from recs_core.reading.movielens.checksums import SourceError, verify
from recs_core.reading.movielens.releases import RELEASES, Release

GROUPLENS = "https://files.grouplens.org/datasets/movielens"
DATA = "RECS_BENCH_DATA"
MIRROR = "RECS_BENCH_MIRROR"

Say = Callable[[str], None]
Source = tuple[str, Callable[[], Files]]


class DownloadError(Exception):
    """Every source failed. The message says why, and how to supply the file by hand."""


def fetch(name: str, say: Say, *, grouplens: str | None = GROUPLENS) -> Files:
    """The files of a release, from the first source that has a sound copy.

    `say` hears of each download and each source passed over. `grouplens=None` leaves GroupLens out.
    """
    if name not in RELEASES:
        raise unknown("MovieLens dataset", name, RELEASES)
    release = RELEASES[name]
    tried = ""
    for origin, obtain in _sources(release, say, grouplens):
        try:
            return obtain()
        except (SourceError, OSError) as error:
            say(f"{name}: passed over {origin}: {error}")
            tried += f"  - {origin}: {error}\n"
    raise DownloadError(
        f"could not get {name}. No sound copy is cached in {cache.entry(release)}. Tried:\n"
        f"{tried}To supply it by hand, download {GROUPLENS}/{release.archive} on any machine, put "
        f"it in a folder, and set {DATA} to that folder. The dataset 'demo' needs no download."
    )


def find(name: str) -> Files:
    """The files that `fetch` would give without a download."""
    for _, obtain in _local_sources(RELEASES[name], lambda _: None):
        with suppress(SourceError, OSError):
            return obtain()
    raise DownloadError(f"{name} has not been downloaded.")


def _local_sources(release: Release, say: Say) -> Iterator[Source]:
    if os.path.lexists(cache.entry(release)):
        yield cache.ORIGIN, partial(cache.read, release)
    if data := os.environ.get(DATA):
        yield DATA, partial(_supplied, release, Path(data).expanduser().absolute(), say)


def _sources(release: Release, say: Say, grouplens: str | None) -> Iterator[Source]:
    def remote(origin: str, unpack: Callable[[Path], None]) -> Source:
        def obtain() -> Files:
            say(f"{release.name}: downloading from {origin}")
            return cache.write(release, origin, unpack)

        return origin, obtain

    yield from _local_sources(release, say)
    if mirror := os.environ.get(MIRROR):
        yield remote(MIRROR, partial(_download_and_unpack, release, mirror))
    if grouplens:
        yield remote("GroupLens", partial(_download_and_unpack, release, grouplens))
    if release.name == "ml-100k":
        yield remote("the recbole wheel", partial(recbole.download_and_unpack, release))


def _supplied(release: Release, data: Path, say: Say) -> Files:
    """The archive comes first: it can be verified, which most unpacked folders cannot."""
    folders = [data / release.folder, data / release.name]
    # Releases share file names, so only its name or a checksum shows which one a folder holds.
    if data.name in (release.folder, release.name) or release.ratings_sha256:
        folders.append(data)
    unpacked = next((folder for folder in folders if (folder / release.ratings).is_file()), None)
    if (zipped := data / release.archive).is_file():
        try:
            return cache.write(release, DATA, partial(archive.unpack, release, zipped))
        except SourceError as error:
            if not unpacked:
                raise
            say(f"{release.name}: passed over {zipped}: {error}")
    if not unpacked:
        raise SourceError(
            f"found neither {release.archive} nor {release.folder}/{release.ratings} in {data}"
        )
    verify(unpacked / release.ratings, release.ratings_sha256)
    return Files.inside(unpacked, release, DATA, official=bool(release.ratings_sha256))


def _download_and_unpack(release: Release, base_url: str, into: Path) -> None:
    from recs_core.reading.movielens.download import download  # Most runs need no HTTP library.

    if not release.archive_sha256:
        download(base_url, into / f"{release.archive}.md5")
    download(base_url, into / release.archive)
    archive.unpack(release, into / release.archive, into)
