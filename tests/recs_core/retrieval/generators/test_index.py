import numpy as np
import pytest

from recs_core import InputError, benchmark, extras, load, save
from recs_core.data.item_filter import ItemFilter
from recs_core.data.requests import Requests
from recs_core.experiment.search import search
from recs_core.retrieval.generators import GENERATORS, Model, factors
from recs_core.retrieval.generators.als import ALS
from tests.inside import split_of

SMALL = {"kind": "ALS", "factors": 8, "l2": 1}


@pytest.fixture(scope="module")
def train(random_log):
    return random_log(300, 400, 6000)


def lists(train, item_filter, **settings):
    model = Model.fit(ALS(factors=8, l2=1, **settings), train)
    return model.rank(train, Requests.of_train_users(train), item_filter, 10)


@pytest.mark.parametrize("repeats", [False, True])
def test_searching_all_of_the_index_gives_the_exact_lists(train, repeats):
    item_filter = ItemFilter(np.arange(0, 300, 3, dtype=np.int32), repeats)
    exact, found = lists(train, item_filter), lists(train, item_filter, index=True, index_share=1)
    assert np.array_equal(found.items, exact.items) and np.array_equal(found.scores, exact.scores)


def test_a_smaller_share_misses_more(train):
    exact = lists(train, ItemFilter())

    def kept(share):
        found = lists(train, ItemFilter(), index=True, index_share=share)
        pairs = zip(exact.items, found.items, found.lengths, strict=True)
        return np.mean([np.isin(best, own[:length]).mean() for best, own, length in pairs])

    assert 0.2 < kept(0.05) < kept(0.4) < 1


def test_an_indexed_twin_is_tuned_alike_and_exported_whole(events, tmp_path):
    exact = SMALL | {"tune": {"alpha": [0.1, 1, 10]}}
    generators = {"Exact": exact, "Indexed": exact | {"index": True, "index_share": 0.3}}
    results = benchmark(events, suite="none", budgets=[10], generators=generators)
    twins = (GENERATORS.parse(each) for each in generators.values())
    first, second = (search(each, lambda: split_of(results), 10, 10).trials[:3] for each in twins)
    assert first["validation_recall"].equals(second["validation_recall"])

    save(indexed := results.retriever("Indexed"), tmp_path)
    user = indexed.user_ids[0]
    served = load(tmp_path, mmap=True).retrieve(user, 10).item_ids
    assert len(served) == 10 and served == indexed.retrieve(user, 10).item_ids


def test_a_large_catalogue_is_told_of_the_index(train, monkeypatch):
    assert ALS().remarks(train) == []
    monkeypatch.setattr(factors, "_LARGE_CATALOGUE", 100)
    assert "`index = true`" in ALS().remarks(train)[0]
    assert ALS(index=True).remarks(train) == []


def test_a_missing_library_is_named_with_its_extra():
    with pytest.raises(InputError, match=r"it needs no-such. .*pip install '\.\[index\]'"):
        extras.require("no-such", "index", "it")
