from dataclasses import replace

import polars as pl
import pytest

from recs_core import InputError, Interactions
from recs_core.splits import SPLITS, Random, TimeCut, default_kind
from recs_core.splits.folds import validation
from recs_core.splits.splitter import SplitCounts, Splitter

CUT = TimeCut(date="1970-01-01T00:00:02")


def rows(side):
    return side.to_rows()["user", "item", "value"].rows()


def test_every_row_and_user_is_accounted_for(log):
    data = log(cold="a", fresh="x a b c", new="a z", repeat="b b")
    split = Splitter(SPLITS.parse({"kind": "leave-one-out", "max_history": 2})).split(data)
    assert split.counts == SplitCounts(
        train_rows=4,
        held_out_rows=3,
        capped_rows=1,
        repeat_rows=1,
        requests=3,
        anonymous_requests=0,
        judged_users=2,
        cold_users=1,
        unjudged_users=2,
        unjudged_rows=1,
        future_share=(2 + 0 + 1 + 1) / 16,
    )
    assert rows(split.held_out) == [("fresh", "c", 1), ("new", "z", 1), ("cold", "a", 1)]
    assert split.train.item_ids.to_list() == ["a", "b"]
    assert split.held_out.item_ids.to_list() == ["a", "b", "c", "z"]


def test_a_held_out_pair_counts_once_and_a_seen_one_only_if_repeats_are_allowed(log):
    data = log(u1="a b c:2 a c:3")
    assert rows(Splitter(CUT).split(data).held_out) == [("u1", "c", 5)]
    again = Splitter(CUT, allow_repeats=True).split(data)
    assert rows(again.held_out) == [("u1", "c", 5), ("u1", "a", 1)]
    assert again.item_filter.allow_repeats


def test_items_off_the_eligible_list_are_blocked(log):
    data = log(u1="a b c", u2="c d a")
    split = Splitter(CUT, eligible=pl.Series(["b", "d", "other"])).split(data)
    assert split.item_filter.blocked.tolist() == [0, 2]
    with pytest.raises(InputError, match="`eligible`"):
        Splitter(CUT, eligible=pl.Series(["other"])).split(data)


def test_a_sample_judges_fewer_users_on_the_same_train_rows(demo):
    splitter, data = Splitter(Random(), sample_users=10), Interactions.from_rows(demo)
    whole, sample = Splitter(Random()).split(data), splitter.split(data)
    assert (sample.counts.judged_users, sample.counts.unjudged_users) == (10, 90)
    assert rows(sample.train) == rows(whole.train)
    chosen = set(sample.held_out.user_ids)
    assert rows(sample.held_out) == [row for row in rows(whole.held_out) if row[0] in chosen]
    assert rows(splitter.split(data).held_out) == rows(sample.held_out)


@pytest.mark.parametrize("rule", [*SPLITS.kinds, {"kind": "time-cut", "date": "2024-09-01"}])
def test_validation_is_cut_from_the_train_rows_alone(demo, rule):
    splitter = Splitter(SPLITS.parse(rule))
    outer = splitter.split(Interactions.from_rows(demo))
    inner = validation(splitter, outer)
    assert sorted(rows(inner.train) + rows(inner.held_out)) == sorted(rows(outer.train))
    share = inner.counts.held_out_rows / len(outer.train)
    assert share == pytest.approx(outer.counts.held_out_rows / len(demo), abs=0.05)


def test_validation_does_not_depend_on_which_items_are_held_out(log):
    splitter = Splitter(TimeCut(date="1970-01-01T00:00:06"))
    novel, repeated = (
        splitter.split(log(u1=f"a b c d e f {end}")) for end in ("w x y z", "a b c z")
    )
    assert rows(validation(splitter, novel).train) == rows(validation(splitter, repeated).train)


@pytest.mark.parametrize("kind", SPLITS.kinds)
def test_a_split_without_a_user_to_judge_says_what_it_needs(log, kind):
    with pytest.raises(InputError, match=f"the {kind} split leaves no user to judge. It needs"):
        Splitter(SPLITS.parse(kind)).split(log(u1="a", u2="b"))


def test_data_without_time_is_split_at_random_or_refused(log):
    assert (default_kind(True, "item"), default_kind(False, "item")) == ("time-cut", "random")
    with pytest.raises(InputError, match="needs a time column"):
        Splitter(CUT).split(replace(log(u1="a b c"), times=None))


def test_given_sides_that_share_no_user_are_refused(log):
    with pytest.raises(InputError, match="write ids the same way"):
        Splitter(Random()).given(log(u1="a"), log(U1="b"))


def test_too_few_rows_to_tune_on_are_refused(log):
    splitter = Splitter(SPLITS.parse("leave-one-out"))
    with pytest.raises(InputError, match="too few to tune on"):
        validation(splitter, splitter.split(log(u1="a b")))


def test_minimum_counts_are_applied_to_the_train_rows_until_both_hold(log):
    # Without the lone d, u3 falls short, and then item c does. The held-out d saves nothing.
    train, held_out = log(u1="a b", u2="a b c", u3="c d"), log(u1="d", u2="d")
    split = Splitter(SPLITS.parse("random"), min_user_rows=2, min_item_rows=2).given(
        train, held_out
    )
    assert split.train.to_rows()["item"].to_list() == [*"abab"]
    assert split.dropped == {"item below min_item_rows": 2, "user below min_user_rows": 1}
    assert len(split.held_out) == 2
