import pytest

FRUIT = "apples pineapple cherries"


@pytest.mark.parametrize(
    ("held_out", "items", "expected"),
    [
        (FRUIT, "lemons pineapple apples", {"jaccard": 0.5, "map_every_rank": 0.3889}),
        (FRUIT, "lemons pineapple apples", {"map_trec": 0.3889}),
        (FRUIT, "apples lemons pineapple", {"map_every_rank": 0.7222, "map_trec": 0.5556}),
        ("a:3 b:1", "b a", {"ndcg": 1, "ndcg_graded": 0.7967, "ndcg_exponential": 0.7098}),
        ("a:90000 b:1", "b a", {"ndcg_exponential": 0.6309}),
    ],
)
def test_metrics_have_their_worked_values(judge, log, held_out, items, expected):
    train, ranked = log(u1="seen", u2=items), items.split()
    metrics = judge(train, log(u1=held_out), {"A": [ranked]}, [len(ranked)]).metrics
    values = dict(metrics.filter(segment="all")["metric", "value"].rows())
    assert {name: round(values[name], 4) for name in expected} == expected
