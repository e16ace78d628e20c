"""One piece of advice, wherever it shows; and the gate."""

import re
import shlex
import shutil
import tomllib

import dagster as dg
import polars as pl
import pytest

import recs_core

pytestmark = pytest.mark.slow

SETTINGS = """
suite = "none"
budgets = [4, 10]
merges = [{ members = ["BuyAgain", "Trending"] }]
generators = { MostPopular = {}, Trending = { days = 2 }, BuyAgain = {}, ItemKNN = {} }

[datasets.shop]
path = "log.csv"
allow_repeats = true
segments = ["country"]
"""
BACKTEST = ("run", "--horizon", "7d", "--folds", "3")


@pytest.fixture(scope="module")
def shop(new_shell, orders):
    shell = new_shell()
    orders.with_columns(pl.col("country").replace("France", "=F|r*")).write_csv(
        shell.folder / "log.csv"
    )
    shell.write("benchmark.toml", SETTINGS)
    shell.printed = shell(*BACKTEST).out
    return shell


def test_every_place_gives_the_same_advice(shop):
    rows = shop.sql("FROM advice")
    assert [(row["retriever"], row["fallback"]) for row in rows] == [("BuyAgain", "Trending")] * 2
    assert shop.sql("SELECT * EXCLUDE (median_us) FROM machine.advice") == rows
    summary = (
        "Against the baseline, MostPopular: ship BuyAgain at N = 4 and 10. "
        "Give users without a history Trending."
    )
    assert summary in shop.printed
    assert summary in (shop.folder / "results/report.html").read_text()
    event = shop.instance.get_latest_materialization_event(dg.AssetKey(["shop", "advice"]))
    assert event.asset_materialization.metadata["Advice"].value == summary

    for name in (names := ("advice", "BuyAgain", "Trending")):
        shop("export", "--retriever", name, "--to", name)
    ours, alone, trending = (recs_core.load(shop.folder / name).retrieve for name in names)
    assert ours("3", 4).item_ids == alone("3", 4).item_ids
    assert ours("new", 4).item_ids == trending("new", 4).item_ids != alone("new", 4).item_ids


def test_a_loss_on_the_best_sellers_is_reported_and_fails_no_gate(shop):
    """They are what popularity is good for."""
    (head,) = shop.sql(
        "FROM with_fallback WHERE (retriever, budget, segment) = ('BuyAgain', 4, 'head')"
    )
    assert head["ci_high"] < 0 and not head["fails_gate"]
    assert re.search(r"\| head \|.*\| ok, but behind \|", shop("gate", "--budget", 4).out)


def test_the_gate_passes_the_advice_and_fails_a_retriever_that_leaves_out_cold_users(shop):
    out = shop("gate", "--budget", "10").out
    assert "**The gate passes: the advice against MostPopular on shop**" in out
    out = shop("gate", "--retriever", "BuyAgain", "--budget", "10", status=3).out
    assert "- At N = 10, BuyAgain is clearly worse for cold, against MostPopular." in out
    assert r"| country==F\|r\* |" in out
    assert "Did you mean 'BuyAgain'" in shop("gate", "--retriever", "buyagain", status=2).err
    assert "unknown budget" in shop("gate", "--budget", "5", status=2).err


def test_the_gate_against_production_lists_and_caps(shop, shell):
    shutil.copy(shop.folder / "log.csv", shell.folder)
    shop("export", "--what", "split", "--to", shell.folder / "folds")
    cuts = list((shell.folder / "folds").iterdir())
    assert len(cuts) == 3
    for cut in cuts:  # an oracle, which nothing can beat
        pl.read_parquet(cut / "held_out.parquet")["user_id", "item_id"].write_csv(f"{cut}.csv")
    imported = 'generators.Production = { kind = "Imported", path = "folds/%s.csv" }\n'
    shell.write("benchmark.toml", SETTINGS + imported % cuts[0].name)
    assert "Write {cut} in its path" in shell(*BACKTEST, status=2).err

    shell.write("benchmark.toml", settings := SETTINGS + imported % "{cut}")
    out = shell(*BACKTEST, "--baseline", "Production", "--no-timing").out
    assert "Against the baseline, Production: keep the baseline at N = 4 and 10." in out
    assert "passes" in shell("gate").out
    out = shell("gate", "--retriever", "BuyAgain+Trending", status=3).out
    assert "worse overall by more than the margin of 2%" in out
    assert "| 0 of 3 | FAILS |" in out

    shell.write("benchmark.toml", f"{settings}[decision]\nmax_megabytes = 0.001")
    assert "the settings differ" in shell("gate", status=2).err
    assert "no retriever is within 0.001 MB" in shell(*BACKTEST, "--no-timing").out
    assert "no retriever is within 0.001 MB" in shell("gate", status=3).out
    assert "over the cap of 0.001 MB" in shell("gate", "--retriever", "Trending", status=3).out
    assert (
        "nothing to export" in shell("export", "--retriever", "advice", "--to", "x", status=2).err
    )

    release = 'baseline = "Production"\nsplit = { kind = "time-cut", horizon = "7d", folds = 3 }\n'
    shell.write("benchmark.toml", f'{settings}{release}[release]\nto = "served"')
    assert "Nothing is released" in shell("run", "--no-timing").err


@pytest.mark.long
def test_a_change_that_damages_the_baseline_itself_fails_the_gate(shop, shell, new_shell):
    shutil.copy(shop.folder / "log.csv", shell.folder)
    for changed, status in [("BuyAgain = {}", 0), ("BuyAgain = { conceal_top = 80 }", 3)]:
        shell.write("benchmark.toml", SETTINGS.replace("BuyAgain = {}", changed))
        shell(*BACKTEST, "--baseline", "BuyAgain", "--no-timing")
        out = shell("gate", "--retriever", "BuyAgain", status=status).out
    assert "At N = 4, BuyAgain is the baseline, and fell from" in out
    elsewhere = new_shell()(
        "gate", "--retriever", "BuyAgain", "--out", shell.folder / "results", status=3
    )
    assert "the settings of shop are not here" in elsewhere.err

    shell.write("stock.txt", "\n".join(map(str, range(10))))  # but selling out is no damage
    shell.write("benchmark.toml", f'{SETTINGS}eligible = "stock.txt"')
    shell(*BACKTEST, "--baseline", "BuyAgain", "--no-timing")
    assert "passes" in shell("gate", "--retriever", "BuyAgain").out
    assert "Paired by user" in shell("compare").out


def test_a_cap_goes_by_the_timings_and_the_hint_keeps_the_flags(shop, shell):
    shutil.copy(shop.folder / "log.csv", shell.folder)
    shell.write("benchmark.toml", f"{SETTINGS}[decision]\nmax_latency_us = 1e-3")
    out = shell(*BACKTEST, "--allow-repeats", "--budgets", "4,10").out
    assert "no retriever is within 0.001 µs" in out
    (check,) = (each for each in shell.check_results() if each.check_name == "no_warnings")
    assert check.passed  # a cap is the user's own choice, and no fault of the data

    pl.read_csv(shop.folder / "log.csv")[1:].write_csv(shell.folder / "log.csv")
    shell(*shlex.split(shell("gate", status=2).err.split("`")[1])[1:], "--no-timing")
    assert shell.sql("SELECT folds FROM datasets") == [{"folds": 3}]


def test_benchmark_gives_the_advice_of_the_warehouse(shop):
    settings = tomllib.loads(SETTINGS)
    own = settings.pop("datasets")["shop"] | {"path": str(shop.folder / "log.csv")}
    results = recs_core.benchmark(**settings, **own, horizon="7d", folds=3)
    assert results.advice.to_dicts() == shop.sql("SELECT * EXCLUDE (dataset) FROM advice") != []


def test_force_recomputes_a_backtest(shop):
    before = shop.sql("FROM fold_recall")
    built = shop(*BACKTEST, "--force", "--no-timing").err
    assert all(f"shop/{name} " in built for name in ("split", "models/ItemKNN", "metrics"))
    assert shop.sql("FROM fold_recall") == before


def test_a_baseline_gains_the_fallback_and_no_rival_is_advised_for_having_it(shell, ml_100k):
    out = shell("run", "--baseline", "EASE", "--budgets", "10", "--no-timing").out
    assert "EASE: keep the baseline at N = 10. Give users without a history MostPopular." in out
    assert "The gate passes" in shell("gate").out
    report = (shell.folder / shell("report", "--format", "markdown").out.strip()).read_text()
    assert "Keep EASE, and give users without a history MostPopular" in report
