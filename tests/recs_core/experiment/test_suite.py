import pytest

from recs_core import InputError
from recs_core.experiment.suite import Suite, SuiteSettings

IMPORTED = {"Theirs": {"kind": "Imported", "path": "lists.csv"}}


def suite(**settings):
    return Suite.of(SuiteSettings.parse(settings))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"suite": "ful"}, "Did you mean 'full'"),
        ({"suite": "none"}, "is empty"),
        ({"budget": [5]}, "Did you mean 'budgets'"),
        ({"budgets": []}, "budgets: .*at least 1"),
        ({"budgets": [0]}, "budgets.0: .*not 0"),
        ({"budgets": [10_001]}, "10000"),
        ({"generators": {"../x": {}}}, "cannot be a name"),
        ({"generators": {"": {}}}, "cannot be a name"),
        ({"generators": {"Ease2": {}}}, "Did you mean 'EASE'"),
        ({"generators": {"ease": {"kind": "EASE"}}}, "two retrievers are named"),
        ({"generators": {"EASE": {"l2": -1}}}, "generators.EASE.l2: .*not -1"),
        ({"generators": {"EASE": {"l2": float("nan")}}}, "generators.EASE.l2"),
        ({"generators": {"ItemKNN": {"shrinks": 1}}}, "Did you mean 'shrink'"),
        ({"generators": {"EASE": {"tune": {"l2": []}}}}, "at least one value"),
        ({"generators": {"EASE": {"tune": {"l2": [1, -1]}}}}, "generators.EASE.*l2.*not -1"),
        ({"generators": {"Mine": {"kind": "Custom"}}}, "generators.Mine.source"),
        ({"merges": [{}]}, "needs `members`"),
        ({"merges": [{"method": "rff"}]}, "Did you mean 'rrf'"),
        ({"merges": [{"members": ["EASE", "EASE"]}]}, "a member twice"),
        ({"merges": [{"members": ["EASE", "BM52"]}]}, "Did you mean 'BM25'"),
        ({"merges": [{"method": "quota", "members": ["EASE"], "shares": [1, 2]}]}, "one number"),
        ({"merges": [{"method": "auto", "members": ["EASE"]}]}, "chooses among all"),
        ({"merges": [{"method": "auto", "fallback": "Nobody"}]}, "'Nobody'"),
        (
            {"generators": IMPORTED, "merges": [{"method": "quota", "members": ["Theirs"]}]},
            "imported",
        ),
    ],
)
def test_a_fault_in_the_settings_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        suite(**settings)


def test_own_settings_change_and_extend_a_built_in_suite():
    merges = [{"members": ["BM25", "EASE"]}, {"members": ["ALS", "EASE"], "method": "rrf"}]
    own = suite(budgets=[9, 3, 9], generators={"EASE": {"l2": 7}, "ALS": {}}, merges=merges)
    assert (own.budgets, own.generators["EASE"].l2, len(own.generators)) == ((3, 9), 7, 6)
    assert list(own.merges)[10:] == ["ALS+EASE RRF"]


def test_what_the_data_cannot_support_is_left_out_with_the_reason():
    full = suite(suite="full", merges=[{"members": ["EASE", "Trending"]}])
    assert full.for_data(has_time=False, allow_repeats=False).notes == (
        "CoVisitation is left out: it needs a time column.",
        "NextItem is left out: it needs a time column.",
        "LookAhead is left out: it needs a time column.",
        "Trending is left out: it needs a time column.",
        "BuyAgain is left out: it needs `allow_repeats`.",
        "Content is left out: it needs attributes of items.",
        "SegmentPopular is left out: it needs attributes of users.",
        "LastItem is left out: it needs a time column.",
        "EASE+Trending is left out: it needs Trending.",
    )


def test_a_generator_ranks_deep_enough_for_its_merges():
    own = suite(merges=[{"members": ["BM25", "EASE"], "conceal_top": 30}])
    assert (own.depth("EASE"), own.depth("ItemKNN")) == (230, 200)
