"""One settings file releases a home page, a cart and a product page."""

from pathlib import Path
from unittest.mock import patch

import polars as pl
import pytest

import recs_core
from recs_core.reading import files
from tests.visits import visits

pytestmark = pytest.mark.slow

PAGES = {"home": "user", "cart": "basket", "product": "item"}
SETTINGS = """
suite = "none"
budgets = [5]
generators = { EASE = {}, MostPopular = {} }
""" + "".join(
    f"""
[datasets.{name}]
path = "log.csv"
placement = "{placement}"
split = {{ kind = "time-cut", horizon = "7d", folds = 2 }}
allow_repeats = true
binarize = true
{'session = "session_id"' * (placement != "user")}

[[release]]
dataset = "{name}"
to = "served/{name}"
recommendations = true
"""
    for name, placement in PAGES.items()
)


@pytest.fixture(scope="module")
def shop(new_shell):
    shell = new_shell()
    visits(sessions=1500, users=150).write_csv(shell.folder / "log.csv")
    shell.write("benchmark.toml", SETTINGS)
    with patch.object(files, "read_log", side_effect=files.read_log) as read:
        shell.out = shell("run").out
    shell.readings = read.call_count
    return shell


def test_each_page_is_released_from_one_reading_of_the_log(shop):
    assert shop.readings == 1
    assert {row["dataset"]: row["placement"] for row in shop.sql("FROM datasets")} == PAGES
    for name, placement in PAGES.items():
        assert recs_core.load(shop.folder / "served" / name).placement == placement
    assert "The placement is basket" in shop.out and "of them with no user id" in shop.out
    assert "for each product page hold" in (shop.folder / "results/report.html").read_text()


def test_the_batch_of_a_product_page_is_each_items_related_items(shop):
    lists = pl.read_parquet(shop.folder / "served/product/recommendations.parquet")
    assert len(lists) == 60 * 5
    pairs = lists.select(page=pl.col("context_item_id").cast(int), item=pl.col("item_id").cast(int))
    assert (pairs["page"] != pairs["item"]).all() and (pairs["page"] % 6 == pairs["item"] % 6).all()


def test_the_views_number_the_requests_and_add_up_to_the_recall(shop):
    recalls = shop.sql("""
        WITH own AS (
            SELECT count(rank) / count(*) AS recall
            FROM (FROM held_out WHERE dataset = 'cart') LEFT JOIN (
                FROM candidates WHERE dataset = 'cart' AND retriever = 'EASE'
            ) USING (fold, request, user_id, item_id)
            GROUP BY fold, request
        )
        SELECT avg(recall) AS recall, count(*) AS requests FROM own
        UNION ALL
        SELECT avg(hits / held_out), count(DISTINCT (fold, request))
        FROM user_recall WHERE dataset = 'cart' AND retriever = 'EASE'
        UNION ALL
        SELECT recall, requests FROM recall JOIN datasets USING (dataset)
        WHERE dataset = 'cart' AND retriever = 'EASE'
    """)
    assert recalls == [pytest.approx(recalls[0])] * 3


def test_the_exports_of_data_go_by_request(shop):
    def export(what, *flags):
        printed = shop("export", "--dataset", "cart", "--what", what, "--to", what, *flags).out
        return [shop.folder / line for line in printed.splitlines()]

    _, wanted, context = map(pl.read_parquet, export("split")[:3])
    assert set(context["request"]) == set(wanted["request"])
    assert context.join(wanted, ["request", "item_id"]).is_empty()
    _, qrels = map(Path.read_text, export("trec", "--retriever", "EASE"))
    assert {int(line.split()[0]) for line in qrels.splitlines()} == set(wanted["request"])
    training = pl.read_parquet(*export("training", "--retriever", "EASE"))
    hits = training.join(wanted, ["request", "user_id", "item_id"], "semi")
    assert len(hits) == hits["label"].sum() == training["label"].sum() > 0


def test_the_gate_a_comparison_and_a_rollback_name_their_dataset(shop):
    assert "guests" in shop("gate", "--dataset", "cart").out
    assert "Name one with --dataset: home, cart, product" in shop("rollback", status=2).err
    before = {name: recs_core.load(shop.folder / "served" / name).version for name in PAGES}
    shop.write("benchmark.toml", SETTINGS.replace("EASE = {}", "EASE = { l2 = 50 }"))
    shop("run", "--dataset", "cart", "--no-timing")
    assert "Paired by user" in shop("compare", "--dataset", "cart").out
    assert recs_core.load(shop.folder / "served/cart").version != before["cart"]
    shop("rollback", "--dataset", "cart")
    assert {name: recs_core.load(shop.folder / "served" / name).version for name in PAGES} == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('dataset = "cart"', 'dataset = "home"', "home has two releases"),
        ('to = "served/cart"', 'to = "served/home"', "two releases write to"),
    ],
)
def test_releases_may_share_neither_a_dataset_nor_a_folder(shell, old, new, message):
    shell.write("benchmark.toml", SETTINGS.replace(old, new))
    assert message in shell("run", status=2).err


def test_init_offers_the_placements_that_a_log_can_support(shell):
    def offered(log):
        log.write_csv(shell.folder / "log.csv")
        (settings := shell.folder / "benchmark.toml").unlink(missing_ok=True)
        shell("init", "log.csv")
        lines = settings.read_text().splitlines()
        return {
            line[2:].split("  #")[0] for line in lines if line.startswith(("# place", "# sess"))
        }

    basket, item, session = (f'placement = "{each}"' for each in ("basket", "item", "session"))
    named, gap = 'session = "session_id"', 'session_gap = "30min"'
    assert offered(visits()) == {session, basket, item, named}
    assert offered(visits().drop("time")) == {basket, item, named}
    assert offered(visits().drop("session_id")) == {session, basket, item, gap}
    assert offered(visits().drop("session_id", "time")) == set()
