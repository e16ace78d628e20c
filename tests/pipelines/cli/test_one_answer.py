"""Wherever a user looks, the advice is the same, and a comparison has one verdict."""

import html
import re

import dagster as dg
import pytest

pytestmark = pytest.mark.slow

SETTINGS = """
budgets = [5, 20]
merges = [{ method = "weighted-rrf" }, { method = "auto" }]
generators.BuyAgain = {}
decision.baseline = "EASE"

[datasets.shop]
path = "orders.csv"
split = "leave-one-out"
suite = "reference"
allow_repeats = false
"""
VERDICTS = """
    SELECT retriever, other, budget, list(DISTINCT verdict) AS verdicts, count(*) AS places FROM (
        SELECT retriever, best_member AS other, budget, verdict FROM deltas
        UNION ALL SELECT retriever, best_single, budget, verdict_vs_best_single FROM deltas
        UNION ALL SELECT retriever, baseline, budget, verdict
        FROM (FROM versus_baseline UNION ALL FROM with_fallback)
        WHERE segment IN ('all', 'everyone')
    ) GROUP BY ALL
"""


@pytest.fixture(scope="module")
def shell(new_shell, orders):
    orders.write_csv((shell := new_shell()).folder / "orders.csv")
    shell.write("benchmark.toml", SETTINGS)
    return shell


@pytest.fixture(scope="module")
def printed(shell):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "120")
        return shell("run", "--allow-repeats").out


def test_the_terminal_sql_the_ui_and_the_report_give_the_same_advice(shell, printed):
    advice = shell.sql(
        "SELECT budget, retriever, keep_baseline, delta, ci_low, median_us FROM machine.advice "
        "JOIN with_fallback USING (retriever, budget) WHERE segment = 'everyone' ORDER BY budget"
    )
    event = shell.instance.get_latest_materialization_event(dg.AssetKey(["shop", "advice"]))
    ui = {name: each.value for name, each in event.asset_materialization.metadata.items()}
    page = (shell.folder / "results" / "report.html").read_text("utf-8")
    screens = re.findall(r'<section class="answer">(.*?)</section>', page, re.S)
    assert len(advice) == 2 and not any(row["keep_baseline"] for row in advice)
    for row, screen in zip(advice, screens, strict=True):
        name, n, gain, low = row["retriever"], row["budget"], row["delta"], row["ci_low"]
        line = rf"^{re.escape(name)} +{n} .*{re.escape(f'{gain:+.3f} ({low:+.3f}')}"
        assert re.search(line, printed.partition("Advice for shop")[2], re.M)
        for text in (ui[f"At N = {n}"], html.unescape(re.sub("<[^>]*>", "", screen))):
            assert f"Ship {name}" in text
            assert f"it finds {100 * gain:.1f} more" in text and f"from {100 * low:+.1f} to" in text
    assert ui["Time at N = 20 in µs, advised"] == advice[1]["median_us"]


def test_no_comparison_has_two_verdicts(shell, printed):
    comparisons = shell.sql(VERDICTS)
    assert max(row["places"] for row in comparisons) >= 5
    assert [row for row in comparisons if len(row["verdicts"]) > 1] == []


def test_a_large_suite_shows_its_leaders_in_100_columns_and_ends_with_the_answer(shell, printed):
    assert max(map(len, printed.splitlines())) <= 100
    assert re.search("^EASE ", printed, re.M) and "\nEASE+MostPopular " not in printed
    assert printed.index("Report: ") < printed.index("Advice for shop") < printed.index("Warning:")
    assert "\nEASE+MostPopular " in shell("run", "--allow-repeats", "--all").out
