"""Attributes and the second stage, through the commands."""

import tomllib
from datetime import datetime
from importlib.metadata import PackageNotFoundError
from unittest.mock import Mock

import polars as pl
import pytest

import recs_core

pytestmark = pytest.mark.slow

SETTINGS = """
suite = "none"
budgets = [8, 30]
generators = { ItemKNN = {}, Trending = { days = 3 } }
merges = [{ method = "rrf", members = ["ItemKNN", "Trending"], name = "Fused" }]

[ranker]
top = 5
horizons = 2
retrievers = ["ItemKNN", "Fused"]
params = { num_iterations = 30 }

[datasets.shop]
path = "log.csv"
items = "products.csv"
users = "customers.parquet"
allow_repeats = true
segments = ["plan"]
split = { kind = "time-cut", horizon = "7d", folds = 2 }
"""


@pytest.fixture(scope="module")
def log(orders):
    return orders.filter(pl.col("time") < datetime(2024, 3, 19))


@pytest.fixture(scope="module")
def shop(new_shell, log, products, customers):
    shell = new_shell()
    log.write_csv(shell.folder / "log.csv")
    products.write_csv(shell.folder / "products.csv")
    customers.write_parquet(shell.folder / "customers.parquet")
    shell.write("benchmark.toml", SETTINGS)
    shell.printed = shell("run").out
    return shell


def judged_lists(shop, retriever, n):
    rows = shop.sql(
        "SELECT user_id, list(item_id ORDER BY rank) AS items FROM ranked_lists "
        f"WHERE (retriever, budget, fold) = ('{retriever}', {n}, 1) GROUP BY ALL"
    )
    return {row["user_id"]: row["items"] for row in rows}


def test_the_pipeline_and_a_notebook_give_the_same_tables(shop, log, products, customers):
    settings = tomllib.loads(SETTINGS)
    own = settings.pop("datasets")["shop"] | {"items": products, "users": customers}
    del own["path"]
    results = recs_core.benchmark(log, **settings, **own)
    for name in ("ranked", "ranked_deltas", "ranked_budgets", "ranker_features"):
        table = getattr(results, name)
        assert shop.sql(f"SELECT {', '.join(table.columns)} FROM {name}") == table.to_dicts() != []


@pytest.mark.parametrize("name", ["ItemKNN", "Fused", "advice"])
def test_an_export_returns_exactly_the_lists_that_were_judged(shop, name):
    shop("export", "--retriever", name, "--with-ranker", "--benchmarked", "--to", name)
    retriever = recs_core.load(shop.folder / name)
    for n, advised in ((row["budget"], row["retriever"]) for row in shop.sql("FROM advice")):
        lists = judged_lists(shop, advised if name == "advice" else name, n)
        assert {user: retriever.retrieve(user, n).item_ids[:5] for user in lists} == lists
        assert any(int(user) > 300 for user in lists)  # cold users


def test_a_refitted_export_has_both_stages(shop):
    for folder, flags in (("both", ["--with-ranker"]), ("first", [])):
        shop("export", "--retriever", "Fused", "--to", folder, *flags)
    both, first = (
        recs_core.load(shop.folder / f).retrieve("5", 30).item_ids for f in ("both", "first")
    )
    assert both != first and set(both) == set(first)


def test_the_advice_and_the_gate_go_by_the_top_list_and_the_time_of_both_stages(shop):
    rows = shop.sql(
        "SELECT versus.recall, ranked, advice.median_us, timed.median_us AS both_stages "
        "FROM machine.advice JOIN with_fallback AS versus USING (retriever, budget) "
        "JOIN ranked USING (retriever, budget, segment) "
        "JOIN machine.ranked_latency AS timed USING (retriever, budget) "
        "WHERE segment = 'everyone' AND metric = 'recall' ORDER BY budget"
    )
    assert len(rows) == 2
    for row in rows:
        assert (row["recall"], row["median_us"]) == pytest.approx(
            (row["ranked"], row["both_stages"])
        )
    assert "Recall of the top 5 after the ranker" in shop.printed
    (fused,) = shop.sql(  # which retriever is advised depends on the timings
        "SELECT ranked FROM ranked "
        "WHERE (retriever, budget, segment, metric) = ('Fused', 30, 'everyone', 'recall')"
    )
    assert f"| {fused['ranked']:.3f} |" in shop("gate", "--budget", 30, "--retriever", "Fused").out
    assert "was not ranked" in shop("gate", "--retriever", "SegmentPopular", status=2).err
    report = shop.folder / shop("report", "--format", "markdown").out.strip()
    assert "Does it reach the top 5?" in report.read_text()


def test_new_items_are_in_the_catalogue_with_their_titles(shop):
    assert shop.sql("SELECT title, train_users FROM items WHERE item_id IN ('180', '186')") == [
        {"title": "Product 180", "train_users": 0}
    ]


def test_the_validation_table_has_the_features_that_a_ranker_gets_and_no_held_out_label(shop, log):
    shop(
        "export",
        "--what",
        "training",
        "--labels",
        "validation",
        "--retriever",
        "ItemKNN",
        "--to",
        "table",
    )
    table = pl.read_parquet(shop.folder / "table" / "training.parquet")
    features = shop.sql(
        "SELECT feature FROM ranker_features WHERE (retriever, fold) = ('ItemKNN', 1)"
    )
    assert table.columns[2:-2] == [row["feature"] for row in features]
    week = log.filter(pl.col("time").is_between(datetime(2024, 3, 4), datetime(2024, 3, 11)))
    bought = set(week["user", "item"].rows())
    assert table["label"].to_list() == [
        pair in bought for pair in table["user_id", "item_id"].rows()
    ]
    assert set(table["user_id"]) == set(week["user"])


def test_a_ranker_without_lightgbm_says_what_to_install(shell, monkeypatch):
    monkeypatch.setattr("recs_core.extras.version", Mock(side_effect=PackageNotFoundError))
    assert "'.[ranker]'" in shell("run", "--dataset", "demo", "--ranker", status=2).err


@pytest.mark.long
def test_on_ml_100k_bm25_with_the_ranker_is_past_the_published_lightgbm(shell, ml_100k):
    shell.write("benchmark.toml", 'budgets = [100]\nranker.retrievers = ["BM25"]')
    shell("run", "--no-timing")
    rows = shell.sql("FROM ranked WHERE (retriever, metric) = ('BM25', 'ndcg')")
    warm, cold = (next(row for row in rows if row["segment"] == name) for name in ("all", "cold"))
    assert round(warm["unranked"], 4) == 0.1701
    assert warm["ranked"] > 0.1979 and cold["ranked"] > 0.5273 - 0.02
