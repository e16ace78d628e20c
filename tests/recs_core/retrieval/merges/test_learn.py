import numpy as np
import pytest

from recs_core.data.requests import Requests
from recs_core.retrieval.features.own_items import describe_own_items
from recs_core.retrieval.merges import MERGES
from recs_core.retrieval.merges.validation import ValidationLists
from recs_core.retrieval.rankings import Rankings


@pytest.fixture(scope="module")
def validation(log, pack):
    """Every user wants items 0 to 3. Two members each lead with half of them; one has none."""
    catalogue = " ".join(map(str, range(30)))
    train = log(**{f"u{user}": catalogue for user in range(8)})
    offers = {"Useless": [20, 21, 22, 23], "Left": [0, 1, 10, 11], "Right": [2, 3, 12, 13]}
    rankings = Rankings.of(
        {name: pack([items] * 8) for name, items in offers.items()},
        train,
        Requests.of_train_users(train),
    )
    return ValidationLists(rankings, train.where(train.items < 4))


def learn(validation, method):
    rankings, held_out = validation[:2]
    held_out = held_out.from_arrays(held_out.user_ids, rankings.train.item_ids, held_out.arrays())
    merge = MERGES.parse({"method": method, "members": rankings.names})
    return merge.fit(ValidationLists(rankings, held_out), [4])


@pytest.mark.parametrize("method", ["quota", "weighted-rrf", "score-sum"])
def test_a_useless_member_gets_no_share(validation, method):
    plan, steps = learn(validation, method)
    assert plan[4].members == ("Left", "Right")
    assert steps == [(4, 1, "Left", 0.5), (4, 2, "Right", 1.0)]


def test_the_learned_merge_finds_whom_to_trust(validation, unpack):
    plan, steps = learn(validation, "learned")
    assert np.sort(unpack(plan[4].combine(validation.rankings, 4))).tolist() == [[0, 1, 2, 3]] * 8
    assert sorted(plan[4].members) == ["Left", "Right"]
    assert [step.recall for step in steps] == [0.5, 1.0]
    assert plan[4].depth == 4


def test_the_features_of_a_users_own_items_by_hand():
    """Item 7 was bought twice, 99 hours and 3 hours before now, and item 5 at the first visit."""
    hour, out, places = 3600 * 10**9, np.zeros((9, 3), np.float32), np.zeros(9, np.int32)
    candidates, own = np.array([5, 7, 8, 0], np.int32), np.array([5, 7, 7, 2, 7], np.int32)
    places[candidates[:3]] = range(3)
    times = np.array([1, 1, 1, 50, 97]) * hour
    describe_own_items(own, times, 100 * hour, candidates, places, out)
    log, user = np.log, [np.log(3) - 1.5, np.log(4) / 2 - 3]
    five = [1, 0, log(5) / 4, 2 / 4, 1 / 3, log(100) / 2 - 3, log(0.1) / 2 + 1.5, *user]
    seven = [1, log(3), 0, 4 / 4, 1, log(4) / 2 - 3, log(0.1 + 0.5) / 2 + 1.5, *user]
    assert pytest.approx(np.array([five, seven, [0] * 7 + user]), abs=1e-6) == out.T
