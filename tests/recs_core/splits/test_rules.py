import numpy as np
import polars as pl
import pytest

from recs_core.data.interactions import Interactions
from recs_core.splits import SPLITS


def sides(data, kind, **settings):
    rule = SPLITS.parse({"kind": kind, **settings})
    return [data.to_rows().filter(side) for side in rule.divide(data)]


def items(data, kind, **settings):
    return ["".join(side["item"]) for side in sides(data, kind, **settings)]


def test_cold_start_holds_out_the_last_fifth_rounded_down(log):
    data = log(u1="a b c d", u2="e f g h i", u3="j k l m n o p q r")
    assert items(data, "cold-start") == ["abcdefghjklmnopq", "ir"]


def test_cold_start_holds_out_the_published_draw_of_users(log):
    data = log(**{str(user): "a b" for user in range(39)})
    cold = np.random.RandomState(0).choice(39, 3, replace=False)
    assert sides(data, "cold-start")[1]["user"].cast(int).to_list() == sorted([*cold, *cold])


def test_leave_one_out_keeps_a_capped_history_before_the_last_row(log):
    data = log(u1="a b c d", u2="e f", u3="g")
    assert items(data, "leave-one-out", max_history=2) == ["bce", "dfg"]


@pytest.mark.parametrize(
    "cut",
    [{"share": 0.4}, {"date": "1970-01-01T00:00:02"}, {"date": "1970-01-01T01:00:02+01:00"}],
)
def test_a_time_cut_holds_out_the_moment_itself_for_everyone(log, cut):
    assert items(log(u1="a b c d", u2="e f g"), "time-cut", **cut) == ["abef", "cdg"]


def test_a_time_cut_tells_nanoseconds_apart(log):
    rows = log(u1="a b c d e").to_rows().with_columns(time=pl.col("time") // 10**9 + 17 * 10**17)
    assert items(Interactions.from_rows(rows), "time-cut", share=0.25) == ["abc", "de"]


def test_a_random_split_holds_out_its_share_and_a_pair_keeps_its_side(random_log):
    def pairs(rows):
        return set(rows["user", "item"].rows())

    data = random_log(200, 200, 10_000)
    train, held = map(pairs, sides(data, "random", share=0.3))
    assert len(held) / len(train | held) == pytest.approx(0.3, abs=0.015)
    assert not train & held
    fewer = Interactions.from_rows(data.to_rows()[5000:])
    assert pairs(sides(fewer, "random", share=0.3)[1]) == held & pairs(fewer.to_rows())
    reseeded = pairs(sides(data, "random", share=0.3, seed=1)[1])
    assert len(reseeded & held) / len(held) == pytest.approx(0.3, abs=0.03)
