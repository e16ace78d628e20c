"""What a user's own log gets where the settings are silent."""

import tomllib
from datetime import datetime

import polars as pl
import pytest

from pipelines.project import Project
from recs_core import benchmark
from recs_core.experiment.benchmark import describe_experiment

WEEKLY = {"kind": "time-cut", "horizon": "7d", "folds": 4}


@pytest.fixture(scope="module")
def shop(orders):
    """Twice as long and twice as busy, which is enough for weekly folds."""
    earlier = orders.with_columns(pl.col("time") - pl.duration(weeks=12), pl.col("user") + "a")
    others = pl.concat([earlier, orders]).with_columns(pl.col("user") + "b")
    return pl.concat([earlier, orders, others]).rename({"units": "Quantity"})


def inferred(frame, **settings):
    experiment = describe_experiment(frame, settings)
    rule = experiment.splitter.rule
    return experiment.splitter.allow_repeats, experiment.reading.binarize, rule.period


@pytest.mark.slow
def test_a_shop_is_backtested_with_repeats_and_without_quantities_against_its_own_rules(shop):
    results = benchmark(shop, budgets=[10], sample_users=60)
    recall = dict(results.recall["retriever", "recall"].rows())
    assert {"BuyAgain", "Trending", "CoVisitation", "Learned", "EASE+ItemKNN RRF"} <= recall.keys()
    assert recall[results.advice["retriever"].item()] >= recall["BuyAgain"]
    assert len(results.folds) == 4
    said = "`allow_repeats = true`, `binarize = true` and a backtest of 4 folds of 7d."
    assert any(note.endswith(said) for note in results.notes)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"allow_repeats": False}, (False, True, "7d")),
        ({"binarize": False}, (True, False, "7d")),
        ({"value": "Quantity"}, (True, False, "7d")),
        ({"split": "time-cut"}, (True, True, None)),
        ({"horizon": "14d"}, (True, True, "14d")),
        ({"time": "none"}, (False, True, None)),
        ({"generators": {"Old": {"kind": "Imported", "path": "lists.csv"}}}, (True, True, None)),
    ],
)
def test_a_setting_always_wins(shop, settings, expected):
    assert inferred(shop, **settings) == expected


def test_a_rating_a_held_out_file_and_a_short_log_stay_as_they_are(shop):
    assert inferred(shop.rename({"Quantity": "rating"})) == (True, False, "7d")
    assert inferred(shop, test=shop.tail(50)) == (True, True, None)
    one_morning = shop.with_columns(time=pl.row_index() + 1_699_920_000)
    assert inferred(one_morning) == (False, True, None)


@pytest.mark.parametrize(("repeated", "counts"), [(9, False), (10, True)])
def test_repeats_count_from_a_tenth_of_the_rows_on_and_only_on_a_later_day(repeated, counts):
    items = [*range(80), *range(repeated), *[79] * (20 - repeated)]
    days = [1] * 80 + [2] * repeated + [1] * (20 - repeated)
    times = [datetime(2024, 1, day) for day in days]
    assert inferred(pl.DataFrame({"user": "a", "item": items, "time": times}))[0] is counts


def test_the_built_in_datasets_keep_the_published_protocol():
    experiment = describe_experiment(None, {"source": "demo"})
    assert experiment.inferred == {} and experiment.splitter.rule.period is None
    assert len(experiment.suite.generators) == 5


def test_a_log_too_small_to_learn_from_still_gets_its_table():
    log = pl.DataFrame({"user": [*"aabb"], "item": [*"xyxz"], "time": [1, 2, 1, 2]})
    results = benchmark(log, split="leave-one-out", budgets=[1])
    assert "Learned is left out: the train rows are too few to learn from." in results.notes


def test_a_learned_merge_of_ones_own_takes_the_place_of_the_suites(shop):
    merges = describe_experiment(shop, {"merges": [{"method": "learned", "depth": 7}]}).suite.merges
    assert merges["Learned"].depth == 7


def test_init_writes_what_a_run_would_infer(shell, shop):
    shop.write_csv(shell.folder / "shop.csv")
    shell("init", "shop.csv")
    settings = tomllib.loads((shell.folder / "benchmark.toml").read_text())
    own = settings["datasets"]["shop"]
    assert (own["allow_repeats"], own["binarize"], own["split"]) == (True, True, WEEKLY)
    assert settings["suite"] == "standard"


@pytest.mark.slow
def test_a_published_dataset_keeps_what_it_had_until_it_is_forgotten(shell, shop):
    def now(**flags):
        project = Project.open(shell.folder / "benchmark.toml", shell.folder / "results")
        experiment = project.dataset("shop", flags).experiment
        return experiment.splitter.allow_repeats, experiment.splitter.rule.period

    settings = 'suite = "none"\nbudgets = [5]\ngenerators.MostPopular = {}\n'
    shell.write("benchmark.toml", settings + 'datasets.shop.path = "shop.csv"')
    first_hours = shop.with_columns(time=pl.row_index() + 1_699_920_000).unique(["user", "item"])
    first_hours.write_csv(shell.folder / "shop.csv")
    assert "`allow_repeats = false`" in shell("run", "--no-timing").out
    shop.write_csv(shell.folder / "shop.csv")
    assert now() == (False, None)
    assert now(allow_repeats=True, horizon="14d") == (True, "14d")
    assert now(user="user") == (True, "7d")
    shell("forget", "shop")
    assert now() == (True, "7d")
