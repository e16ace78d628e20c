import pytest

from recs_core.evaluation.decision import Decision
from recs_core.evaluation.shipping import Shipping
from recs_core.evaluation.shortlist import shortlist
from recs_core.retrieval.generators import MostPopular
from recs_core.retrieval.merges import Single


@pytest.fixture
def shortlisted(log, judge):
    """Best always hits, Same is its copy, and Varied gives a tenth of the users another item."""

    def names(users, **decision):
        ids = [f"u{user:03}" for user in range(users)]
        train, held_out = log(**dict.fromkeys(ids, "seen"), z="a b"), log(**dict.fromkeys(ids, "a"))
        varied = [["a" if user % 10 else "b"] for user in range(users)]
        lists = {"Best": [["a"]] * users, "Same": [["a"]] * users, "Varied": varied}
        plans = {name: {1: Single(members=(name,))} for name in lists}
        shipping = Shipping(plans, dict.fromkeys(lists, MostPopular()), [None])
        tables = judge(train, held_out, lists, [1])
        table = shortlist(tables.outcomes(), tables.metrics, shipping, Decision(**decision))
        return table.filter("shortlisted")["retriever"].to_list()

    return names


def test_only_what_is_shown_to_be_within_the_margin_is_shortlisted(shortlisted):
    assert shortlisted(200) == ["Best", "Same"]
    assert shortlisted(200, margin=0.12) == ["Best", "Same"]  # the gap is 0.1, its bound 0.135
    assert shortlisted(200, margin=0.14) == ["Best", "Same", "Varied"]


@pytest.mark.parametrize("users", [1, 2, 50])
def test_too_little_data_is_not_a_tie(shortlisted, users):
    assert shortlisted(users) == ["Best"]


def test_the_best_is_chosen_among_those_above_the_coverage_floor(shortlisted):
    assert shortlisted(200, min_coverage=0.5) == ["Varied"]
    assert shortlisted(200, min_coverage=0.9) == []
