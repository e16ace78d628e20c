"""The MovieLens datasets: found or downloaded, checked, and cached."""

from assets.movielens.cache import Files
from assets.movielens.releases import RELEASES, Release
from assets.movielens.sources import DownloadError, fetch

__all__ = ["RELEASES", "DownloadError", "Files", "Release", "fetch"]
