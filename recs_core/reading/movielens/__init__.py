"""The MovieLens datasets: found or downloaded, checked, and cached."""

from recs_core.reading.movielens.cache import Files
from recs_core.reading.movielens.releases import RELEASES, Release
from recs_core.reading.movielens.sources import DownloadError, fetch, find

__all__ = ["RELEASES", "DownloadError", "Files", "Release", "fetch", "find"]
