import polars as pl
import pytest

from recs_core.data.indexing import ascending
from recs_core.retriever.id_index import IdIndex, SearchedIndex

LOGS = {
    "numbers": [str(n) for n in range(-40, 2000, 7)],
    "floats": [f"{n}.0" for n in range(0, 2000, 7)],
    "text": [f"é{n}" for n in range(300)],
    "one stray id among numbers of one length": [*map(str, range(1000, 1300)), "11", "12x"],
    "one user": ["7"],
}


@pytest.mark.parametrize("ids", LOGS.values(), ids=LOGS)
def test_a_search_finds_what_a_dictionary_does(ids):
    ordered = ascending(pl.Series(ids))
    listed, searched = IdIndex(ordered.to_list()), SearchedIndex(ordered)
    for given in [*ids, *range(-50, 50), 7.0, None, "", "007", "zz", "9" * 5000]:
        assert searched[given] == listed[given]
        assert searched.spelled(given) == listed.spelled(given)
