"""Rules in the settings, from the run to the release."""

import re

import polars as pl
import pytest

import recs_core

pytestmark = pytest.mark.slow

SETTINGS = """
suite = "none"
budgets = [10]
generators = { EASE = {}, MostPopular = {} }
release = { to = "served", recommendations = true }
[datasets.shop]
path = "log.csv"
items = "products.csv"
split = { kind = "time-cut", horizon = "7d", folds = 2 }
"""
RULES = """
[datasets.shop.rules]
unavailable = "stock.txt"
max_per = { tags = 6 }
new_items = { slots = 4, days = 9 }
"""


@pytest.fixture
def shop(shell, orders, products):
    orders.write_csv(shell.folder / "log.csv")
    products.write_csv(shell.folder / "products.csv")
    return shell


def test_new_rules_pass_the_gate_are_costed_and_hold_in_what_is_released(shop):
    def listed():
        return pl.read_parquet(shop.folder / "served/recommendations.parquet")["item_id"]

    def recall():
        return shop.sql("FROM recall WHERE retriever = 'MostPopular'")[0]["recall"]

    shop.write("benchmark.toml", SETTINGS)
    shop("run", "--no-timing")
    before = recall()
    assert "0" in listed() and "1" in listed() and shop.sql("FROM rule_costs") == []

    shop.write("stock.txt", "0\n")
    shop.write("benchmark.toml", SETTINGS + RULES.replace("tags = 6", "tags = 2"))
    printed = shop("run", "--no-release").out
    assert recall() < 0.95 * before
    shop("gate", "--retriever", "MostPopular")
    assert re.search(r"the caps for variety, -[\d.]+ points", printed)
    assert "What do the rules cost?" in (shop.folder / "results/report.html").read_text()
    assert {row["rule"] for row in shop.sql("FROM rule_costs")} == {"max_per", "new_items"}

    shop.write("benchmark.toml", SETTINGS + RULES)
    shop("run", "--no-timing")
    assert "0" not in listed() and "1" in listed()
    assert shop.sql("FROM candidates WHERE item_id = '0'")  # past folds ignore the stock

    shop.write("stock.txt", "1\n")
    assert "models/EASE" not in shop("run", "--no-timing").err
    assert "0" in listed() and "1" not in listed()
    assert recs_core.load(shop.folder / "served").unavailable == ["1"]


def test_a_rule_on_an_unknown_attribute_is_refused_before_anything_runs(shop):
    shop.write("benchmark.toml", SETTINGS + RULES.replace("tags", "tag"))
    assert "datasets.shop.rules.max_per" in shop("run", status=2).err
    assert not shop.instance.get_runs()
