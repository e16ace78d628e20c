from collections.abc import Iterator
from pathlib import Path

import pytest

from assets.movielens import fetch


@pytest.fixture(scope="session")
def ml_100k(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """The real u.data."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECS_BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield fetch("ml-100k", print, grouplens=None).ratings
