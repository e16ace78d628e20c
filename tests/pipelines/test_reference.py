"""The published benchmark, end to end on the real ml-100k."""

from importlib.resources import files

import polars as pl
import pytest

PUBLISHED = pl.read_csv(str(files("assets") / "published_recall.csv")).filter(dataset="ml-100k")


@pytest.fixture(scope="module")
def ran(new_shell, ml_100k):
    shell = new_shell()
    return shell, shell("run")


def test_all_75_recalls_and_50_deltas_equal_the_published_ones(ran):
    shell, _ = ran
    cells = shell.sql("FROM recall LEFT JOIN deltas USING (dataset, retriever, budget, recall)")
    ours = {
        (c["retriever"], c["budget"]): (round(c["recall"], 3), c["delta"] and round(c["delta"], 3))
        for c in cells
    }
    assert ours == {(name, n): (recall, delta) for _, name, n, recall, delta in PUBLISHED.rows()}
    assert (len(ours), PUBLISHED["delta"].count()) == (75, 50)


def test_the_split_has_the_published_sizes(ran):
    (about,) = ran[0].sql("SELECT train_rows, held_out_rows, judged_users, items FROM datasets")
    assert list(about.values()) == [72_979, 27_021, 849, 1_597]


def test_the_terminal_shows_deltas_the_best_cells_latency_and_the_paths(ran):
    _, ended = ran
    rows = {line.split("  ")[0]: line for line in reversed(ended.out.splitlines())}
    assert "0.626 (+0.022)" in rows["BM25+EASE"]
    assert "0.683*" in rows["ItemKNN"]
    assert ended.out.index("Candidate recall") < ended.out.index("Latency of one request")
    assert "warehouse.duckdb" in ended.out
    assert "DEBUG" not in ended.err


def test_the_check_on_the_published_table_ran_and_passed(ran):
    assert {c.check_name: c.passed for c in ran[0].check_results()}["reproduces_published_table"]


def test_user_recall_averages_to_recall(ran):
    gaps = ran[0].sql(
        "SELECT abs(avg(hits / held_out) - recall) AS gap, count(*) AS users "
        "FROM user_recall JOIN recall USING (dataset, retriever, budget) "
        "GROUP BY retriever, budget, recall"
    )
    assert len(gaps) == 75
    assert all(cell["gap"] < 1e-12 and cell["users"] == 849 for cell in gaps)


def test_items_have_their_titles(ran):
    (item,) = ran[0].sql("SELECT title FROM items WHERE item_id = '1'")
    assert item["title"].startswith("Toy Story")


def test_only_round_robin_has_a_share_of_fill_in(ran):
    kinds = ran[0].sql(
        "SELECT kind, count(*) AS cells, count(fill_in_share) AS filled "
        "FROM machine.latency JOIN retrievers USING (retriever) "
        "WHERE 0 < median_us AND median_us <= p95_us GROUP BY kind ORDER BY kind"
    )
    assert [tuple(row.values()) for row in kinds] == [
        ("round-robin", 25, 25),
        ("rrf", 25, 0),
        ("single", 25, 0),
    ]
    assert len(ran[0].sql("FROM machine.findings")) == 6


@pytest.mark.slow
def test_the_findings_on_demo_differ(ran):
    shell, _ = ran
    assert "synthetic" in shell("run", "--dataset", "demo", "--no-timing", "--out", "other").out
    query = "SELECT answer FROM findings ORDER BY number"
    pairs = zip(shell.sql(query), shell.sql(query, "--out", "other"), strict=True)
    assert all(real != demo for real, demo in pairs)
