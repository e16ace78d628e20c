"""`benchmark()` takes what the settings file takes, and its description can be stored."""

import json

import polars as pl
import pytest

from recs_core import InputError, benchmark
from recs_core.experiment.benchmark import describe_experiment
from recs_core.experiment.dataset_settings import DatasetSettings
from recs_core.experiment.serializing import decode, encode

SMALL = {"suite": "none", "budgets": [5], "generators": {"EASE": {}, "ItemKNN": {}}}


def test_it_takes_every_setting_of_a_dataset_and_no_other(demo):
    usual = DatasetSettings().model_dump()
    assert describe_experiment(demo, usual).splitter == describe_experiment(demo, {}).splitter
    with pytest.raises(InputError, match="Did you mean 'sample_users'"):
        benchmark(demo, sample_user=5)


def test_eligible_items_a_sample_and_a_cap_shape_the_advice(events):
    eligible = events["item"].unique().sort()[::2]
    settings = SMALL | {"split": "random", "eligible": eligible, "sample_users": 100}
    results = benchmark(events, **settings)
    assert results.folds["judged_users"].item() == 100
    advised = results.retriever("advice")
    lists = advised.retrieve_many(advised.user_ids, 5)
    assert set(lists["item_id"]) <= set(eligible.cast(pl.String))

    settings["baseline"] = "ItemKNN"
    (row,) = benchmark(events, **settings).advice.to_dicts()
    capped = benchmark(events, **settings, max_megabytes=0.999 * row["megabytes"])
    assert (row["retriever"], capped.advice["retriever"].item()) == ("ItemKNN", "EASE")
    assert "no retriever is within 0.001 µs" in " ".join(
        benchmark(events, **settings, max_latency_us=0.001).notes
    )


def test_an_experiment_comes_back_from_json_as_it_was(events, tmp_path):
    events.write_csv(path := tmp_path / "log.csv")
    settings = {"path": str(path), "suite": "full", "horizon": "7d", "ranker": True, "margin": 0.1}
    experiment = describe_experiment(None, settings)
    assert decode(json.loads(json.dumps(encode(experiment)))) == experiment


def test_many_dropped_rows_and_generated_data_are_warned_of(events):
    rows = events.with_columns(user=pl.when(pl.row_index() % 4 > 0).then("user"))
    assert "25% of the log's rows were dropped" in " ".join(benchmark(rows, **SMALL).notes)
    generated = benchmark(demo={"users": 80, "items": 100, "rows": 1500}, **SMALL)
    assert "Warning: this data is synthetic" in " ".join(generated.notes)
