import numpy as np
import pytest

from recs_core.examples import Examples
from recs_core.merges import MERGES
from recs_core.pool import Pool


@pytest.fixture(scope="module")
def examples(log, pack):
    """Every user wants items 0 to 3. Two members each lead with half of them; one has none."""
    catalogue = " ".join(map(str, range(30)))
    train = log(**{f"u{user}": catalogue for user in range(8)})
    offers = {"Useless": [20, 21, 22, 23], "Left": [0, 1, 10, 11], "Right": [2, 3, 12, 13]}
    pool = Pool.of({name: pack([items] * 8) for name, items in offers.items()}, train, train)
    return Examples(pool, train.where(train.items < 4))


def learn(examples, method):
    pool, held_out = examples
    held_out = held_out.from_arrays(held_out.user_ids, pool.train.item_ids, held_out.arrays())
    merge = MERGES.parse({"method": method, "members": pool.names})
    return merge.learn(Examples(pool, held_out), [4])


@pytest.mark.parametrize("method", ["quota", "weighted-rrf", "score-sum"])
def test_a_useless_member_gets_no_share(examples, method):
    plan, additions = learn(examples, method)
    assert plan[4].members == ("Left", "Right")
    assert additions == [(4, 1, "Left", 0.5), (4, 2, "Right", 1.0)]


def test_the_learned_merge_finds_whom_to_trust(examples, unpack):
    lists = learn(examples, "learned").plan[4].combine(examples.pool, 4)
    assert np.sort(unpack(lists)).tolist() == [[0, 1, 2, 3]] * 8
