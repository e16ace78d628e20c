"""The MovieLens datasets: found or downloaded, checked, and cached."""

from assets.sources.movielens.cache import Files
from assets.sources.movielens.releases import RELEASES, Release
from assets.sources.movielens.sources import DownloadError, fetch, find

__all__ = ["RELEASES", "DownloadError", "Files", "Release", "fetch", "find"]
