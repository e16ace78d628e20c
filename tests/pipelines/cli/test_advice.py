"""One piece of advice, wherever it shows; and the gate."""

import re
import shlex
import shutil

import dagster as dg
import duckdb
import polars as pl
import pytest

import recs_core
from warehouse.prose.advice import read_advice
from warehouse.report import write_report
from warehouse.storage.folder import Folder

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
THE_MERGE_LEADS = """
    UPDATE machine.latency SET median_us = 10;
    UPDATE shortlist SET as_good_as = [retriever], basis_recall = basis_recall + (members = 2)::INT;
    UPDATE deltas SET beats = (SELECT list(retriever) FROM retrievers);
"""


@pytest.fixture(scope="module")
def shop(new_shell, orders):
    shell = new_shell()
    orders.with_columns(pl.col("country").replace("France", "=F|r*")).write_csv(
        shell.folder / "log.csv"
    )
    shell.write("benchmark.toml", SETTINGS)
    shell.printed = shell(*BACKTEST).out
    return shell


@pytest.fixture
def advice_after(shop, shell):
    """The advice at N = 10 in a copy of the warehouse, after these changes and timings."""

    def advise(*changes, **microseconds):
        (folder := Folder(shell.folder / "results")).root.mkdir(exist_ok=True)
        shutil.copy(shop.folder / "results/warehouse.duckdb", folder.database)
        with duckdb.connect(folder.database) as db:
            db.execute(THE_MERGE_LEADS)
            for name, time in microseconds.items():
                name = name.replace("_", "+")
                db.execute(
                    "UPDATE machine.latency SET median_us = ? WHERE retriever = ?", [time, name]
                )
            for change in changes:
                db.execute(change)
        advice = read_advice(folder, "shop")
        cells = [(c["retriever"], c["keep_baseline"]) for c in advice.cells if c["budget"] == 10]
        return cells[0] if cells else advice.gaps()[0]

    return advise


def test_every_place_gives_the_same_advice(shop):
    rows = shop.sql("FROM advice")
    assert [(row["retriever"], row["fallback"]) for row in rows] == [("BuyAgain", "Trending")] * 2
    assert shop.sql("SELECT * EXCLUDE (median_us) FROM machine.advice") == rows
    summary = (
        "Against the baseline, MostPopular: ship BuyAgain at N = 4, 10. Give cold users Trending."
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


def test_the_advice_says_so_when_it_harms_a_segment(shop):
    """The best-sellers are what popularity is good for."""
    harm = "Warning: BuyAgain fails the gate for the segment head at N = 4: it is worse than"
    assert harm in shop.printed
    assert harm.removeprefix("Warning: ") in (shop.folder / "results/report.html").read_text()
    assert (
        harm in next(c for c in shop.check_results() if c.check_name == "no_warnings").description
    )
    assert "- At N = 4, BuyAgain is clearly worse for head." in shop("gate", status=3).out


ALL_AS_GOOD = "UPDATE shortlist SET as_good_as = (SELECT list(retriever) FROM retrievers)"


def test_the_advice_is_the_cheapest_that_is_as_good_but_ignores_a_wobble(advice_after):
    slow = {"MostPopular": 99, "ItemKNN": 99, "BuyAgain_Trending": 99}
    assert advice_after(ALL_AS_GOOD, **slow, Trending=8) == ("BuyAgain", False)
    assert advice_after(ALL_AS_GOOD, **slow, Trending=5) == ("Trending", False)


def test_a_merge_must_clearly_beat_a_cheaper_generator(advice_after):
    unclear = "UPDATE deltas SET beats = list_filter(beats, lambda name: name != 'BuyAgain')"
    no_member = "UPDATE deltas SET best_member = 'Trending'"
    assert advice_after(unclear, no_member, BuyAgain_Trending=20) == ("BuyAgain", False)
    assert advice_after(unclear, no_member, BuyAgain=50) == ("BuyAgain+Trending", False)


def test_a_merge_is_not_advised_for_being_timed_faster_than_its_own_member(advice_after):
    unclear = "UPDATE deltas SET beats = list_filter(beats, lambda name: name != best_member)"
    assert advice_after(unclear, BuyAgain=11) == ("BuyAgain", False)


def test_the_baseline_stays_unless_something_is_shown_to_beat_it(advice_after):
    unclear = "UPDATE with_fallback SET verdict = 'unclear'"
    assert advice_after(unclear) == ("MostPopular", True)
    capped = "UPDATE datasets SET max_latency_us = 50"
    assert advice_after(unclear, capped, MostPopular=51) == ("BuyAgain+Trending", False)


def test_caps(advice_after):
    capped = "UPDATE datasets SET max_latency_us = 50"
    assert advice_after(capped, BuyAgain_Trending=51) == ("BuyAgain", False)
    large = (
        "UPDATE costs SET megabytes = 9 WHERE retriever LIKE '%BuyAgain%' OR retriever = 'ItemKNN'"
    )
    assert advice_after(large, "UPDATE datasets SET max_megabytes = 8") == ("Trending", False)
    assert "no retriever is within 5 µs" in advice_after("UPDATE datasets SET max_latency_us = 5")
    assert "needs timings" in advice_after(capped, "DELETE FROM machine.latency")


def test_the_gate_passes_the_advice_and_fails_a_retriever_that_leaves_out_cold_users(shop):
    out = shop("gate", "--budget", "10").out
    assert "**The gate passes: the advice against MostPopular on shop**" in out
    out = shop("gate", "--retriever", "BuyAgain", "--budget", "10", status=3).out
    assert "- At N = 10, BuyAgain is clearly worse for cold." in out
    assert r"| country==F\|r\* |" in out
    assert "Did you mean 'BuyAgain'" in shop("gate", "--retriever", "buyagain", status=2).err
    assert "unknown budget" in shop("gate", "--budget", "5", status=2).err


@pytest.mark.slow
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
    assert "Against the baseline, Production: keep the baseline at N = 4, 10." in out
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


@pytest.mark.slow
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


def test_a_baseline_that_is_kept_names_its_challenger(advice_after, shell):
    advice_after("UPDATE with_fallback SET verdict = 'unclear'")
    method = read_advice(Folder(shell.folder / "results"), "shop").method()
    assert re.search(r"At N = 10, BuyAgain leads the baseline by \+0\.4.*, but not clearly", method)


def test_a_cap_on_latency_does_not_rule_out_a_baseline_that_was_never_timed(advice_after):
    untimed = "DELETE FROM machine.latency WHERE retriever = 'MostPopular'"
    unclear = "UPDATE with_fallback SET verdict = 'unclear'"
    capped = "UPDATE datasets SET max_latency_us = 1e6"
    assert advice_after(untimed, unclear, capped) == ("MostPopular", True)


def test_a_baseline_that_is_kept_is_shown_without_a_fallback(advice_after, shell):
    assert advice_after(
        "UPDATE with_fallback SET verdict = 'unclear'",
        "UPDATE datasets SET baseline = 'BuyAgain'",
    ) == ("BuyAgain", True)
    warnings = " ".join(read_advice(Folder(shell.folder / "results"), "shop").warnings())
    assert "finds nothing for the cold users" in warnings


def test_filler_and_ignored_repeats_are_warned_of(advice_after, shell):
    advice_after(
        "UPDATE metrics SET value = 0.5 * (budget = 10)::INT WHERE metric = 'filler_share'",
        "UPDATE datasets SET repeat_rows = 1234, held_out_rows = 2000",
    )
    warnings = " ".join(read_advice(Folder(shell.folder / "results"), "shop").warnings())
    assert "at N = 10, up to 50% of the advised candidates are filler" in warnings
    assert "1,234 held-out rows were left out" in warnings


def test_an_export_of_advice_that_fails_the_gate_says_so(shop):
    export = ["export", "--retriever", "advice", "--to", "warned", "--budget"]
    assert "fails the gate for the segment head" in shop(*export, 4).err
    assert "fails the gate" not in shop(*export, 10).err


def test_the_baseline_with_a_fallback_is_not_set_against_itself(advice_after, shell):
    advice_after(
        "UPDATE datasets SET baseline = 'BuyAgain'",
        "DELETE FROM shortlist WHERE retriever != 'BuyAgain'",
    )
    folder = Folder(shell.folder / "results")
    assert read_advice(folder, "shop").summary() == (
        "Against the baseline, BuyAgain: keep the baseline at N = 4, 10. Give cold users Trending."
    )
    report = write_report(folder, "markdown").read_text()
    assert "This is BuyAgain (cold users: Trending) against BuyAgain" in report
    assert re.search(r"\| BuyAgain \| 0\.\d+ \| \+0\.\d+ .*\| pays \|", report)


@pytest.mark.slow
def test_the_check_goes_by_the_timed_advice_and_the_hint_keeps_the_flags(shop, shell):
    shutil.copy(shop.folder / "log.csv", shell.folder)
    shell.write("benchmark.toml", f"{SETTINGS}[decision]\nmax_latency_us = 1e9")
    shell(*BACKTEST, "--allow-repeats", "--budgets", "4,10")
    (check,) = (each for each in shell.check_results() if each.check_name == "no_warnings")
    assert "fails the gate for the segment head" in check.description

    pl.read_csv(shop.folder / "log.csv")[1:].write_csv(shell.folder / "log.csv")
    shell(*shlex.split(shell("gate", status=2).err.split("`")[1])[1:], "--no-timing")
    assert shell.sql("SELECT folds FROM datasets") == [{"folds": 3}]
