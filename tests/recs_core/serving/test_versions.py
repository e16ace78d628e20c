from datetime import UTC, datetime

import pytest

import recs_core
from recs_core import InputError
from recs_core.serving.releases.versions import Version, Versions

FACTS = {"dataset": "d", "members": [], "budget": 5, "with_ranker": False, "recall": 0.5}
FACTS |= {"rows": 1, "distinct_items": 1, "data_until": None, "results_key": "k"}


@pytest.fixture
def versions(tmp_path):
    return Versions(tmp_path / "served")


@pytest.fixture
def release(versions, full):
    def release(name, keep=5):
        staged = Version(version=versions.stage(full.retriever(name)), retriever=name, **FACTS)
        return versions.release(staged, keep, datetime.now(UTC)).version

    return release


def test_going_back_follows_the_order_of_service(versions, release):
    first, *_ = map(release, ["BM25", "EASE", "ItemKNN"])
    versions.roll_back(first)
    release("RP3Beta")
    assert versions.roll_back(None).retriever == recs_core.load(versions.folder).name == "BM25"
    assert versions.roll_back(None).retriever == "EASE"
    with pytest.raises(InputError, match="no earlier version"):
        versions.roll_back(None)


def test_a_withdrawal_outlives_the_copy(versions, release):
    good, bad = release("BM25"), release("EASE")
    versions.roll_back(None)
    new = release("ItemKNN", keep=2)
    assert [each.version for each in versions.ledger().versions] == [good, new]
    assert list(versions.ledger().withdrawn) == [bad]


def test_a_version_whose_swap_failed_is_never_gone_back_to(versions, release, full):
    release("BM25")
    staged = Version(version=versions.stage(full.retriever("EASE")), retriever="EASE", **FACTS)
    next(versions.place(staged.version).glob("train*")).unlink()
    with pytest.raises(InputError, match="not a whole"):
        versions.release(staged, 2, datetime.now(UTC))
    release("ItemKNN", keep=2)
    assert versions.roll_back(None).retriever == "BM25"
