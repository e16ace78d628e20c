"""A backtest in the pipeline: what a night computes, and what SQL shows."""

from datetime import datetime

import polars as pl
import pytest

import recs_core

SPLIT = {"kind": "time-cut", "horizon": "7d", "folds": 3}
SHOP = {
    "path": "log.csv",
    "split": SPLIT,
    "allow_repeats": True,
    "weight": "price",
    "segments": ["country"],
}
SUITE = {
    "suite": "none",
    "budgets": [5],
    "generators": {"MostPopular": {}, "BuyAgain": {}, "Trending": {"tune": True}},
    "merges": [{"method": "learned", "depth": 10, "horizons": 2}],
}


@pytest.fixture
def night(empty, orders):
    """Runs on the log up to a day of March, and gives the folds that each asset computed."""
    empty.configure(datasets={"shop": SHOP}, **SUITE)

    def run(day):
        orders.filter(pl.col("time") < datetime(2024, 3, day)).write_csv(empty.path / "log.csv")
        assert empty.run().problems == []
        computed = {}
        for asset, _, fold in (name.partition(", fold ") for name in empty.built if "fold" in name):
            computed.setdefault(asset, []).append(int(fold))
        return computed

    return run


@pytest.mark.slow
@pytest.mark.in_memory
def test_a_week_of_rows_computes_one_fold_and_a_day_none(empty, night, new_workplace):
    first = night(13)
    assert {"split", "tuning/Trending", "learned_merges", "models/BuyAgain", "evaluation"} < set(
        first
    )
    assert list(first.values()) == [[1, 2, 3]] * len(first)
    assert night(14) == {}
    assert night(21) == {asset: [1] for asset in first}
    assert night(22) == {}  # pruning has kept what is still in use
    assert empty.query("SELECT day(cut), day(until) FROM folds ORDER BY fold") == [
        (11, 18),
        (4, 11),
        (26, 4),
    ]

    (fresh := new_workplace("fresh")).configure(datasets={"shop": SHOP}, **SUITE)
    (fresh.path / "log.csv").write_bytes((empty.path / "log.csv").read_bytes())
    fresh.run()
    assert fresh.tables() == empty.tables()

    next(empty.folder.artifacts.glob("shop/models/BuyAgain/*/*-weights*")).unlink()
    for block in empty.folder.artifacts.glob("shop/rankings/BuyAgain/*/*block0*"):
        block.write_bytes(b"damaged")
    assert night(22)["rankings/BuyAgain"] == [1, 2, 3]
    assert fresh.tables() == empty.tables()


@pytest.mark.slow
@pytest.mark.in_memory
def test_the_views_give_the_published_figures_as_does_a_notebook(empty, night, orders):
    night(21)
    by_hand = """
        SELECT retriever, avg(recall), sum(found) / sum(total) FROM (
            SELECT retrievers.retriever, avg((rank IS NOT NULL)::INT) AS recall,
                sum(weight * (rank IS NOT NULL)::INT) AS found, sum(weight) AS total
            FROM held_out JOIN retrievers USING (dataset)
            LEFT JOIN candidates USING (dataset, fold, user_id, item_id, retriever)
            WHERE judged GROUP BY retrievers.retriever, fold, user_id
        ) GROUP BY ALL ORDER BY ALL
    """
    published = """
        SELECT retriever, recall, value FROM recall JOIN metrics USING (retriever)
        WHERE segment = 'all' AND metric = 'recall_weighted' ORDER BY ALL
    """
    assert empty.query(by_hand) == [pytest.approx(row) for row in empty.query(published)]
    by_fold = (
        "SELECT fold, retriever, avg(hits / held_out) FROM user_recall GROUP BY ALL ORDER BY ALL"
    )
    in_table = empty.query("SELECT fold, retriever, recall FROM fold_recall ORDER BY ALL")
    assert empty.query(by_fold) == [pytest.approx(row) for row in in_table]

    settings = {key: value for key, value in SHOP.items() if key != "path"}
    results = recs_core.benchmark(orders, **settings | SUITE)
    for name in ("recall", "metrics", "versus_baseline", "folds", "fold_recall"):
        table = getattr(results, name)
        assert table.rows() == empty.query(f"SELECT {', '.join(table.columns)} FROM {name}")


@pytest.mark.slow
@pytest.mark.in_memory
@pytest.mark.long
def test_a_ranker_and_the_logs_own_descriptions_are_reused_for_an_unchanged_fold(empty, night):
    ranker = {"horizons": 1, "retrievers": [*SUITE["generators"]], "params": {"num_iterations": 5}}
    ranker["retrievers"].append("Content")
    shop = SHOP | {"item_columns": ["price"], "split": SPLIT | {"folds": 2}}
    empty.configure(datasets={"shop": shop}, **SUITE | {"merges": [], "ranker": ranker})
    assert night(13)["ranker/models"] == [1, 2]
    assert night(14) == {}
    assert night(21)["ranker/lists"] == [1]
