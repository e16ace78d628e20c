"""What failed, or failed a check, is named and kept out of the warehouse."""

from dataclasses import replace
from functools import partial

import dagster as dg
import pytest

from pipelines.orchestration.definitions import EVERYTHING, definitions
from pipelines.orchestration.failures import failures, warnings
from recs_core.data.requests import HeldOut
from recs_core.reading import movielens
from recs_core.splits.splitter import Splitter

TINY = {"users": 40, "items": 60, "rows": 500}


def launch(workplace, job=EVERYTHING, only=None):
    """As the UI does: these assets, whatever the state of those before them."""
    project = workplace.project
    defs = definitions(project, [project.dataset("demo", {})])
    with workplace.open_instance(workplace.folder) as instance:
        return defs.resolve_job_def(job).execute_in_process(
            instance=instance,
            asset_selection=only and [dg.AssetKey(["demo", *only.split("/")])],
            raise_on_error=False,
        )


def evaluation(result, name):
    return next(each for each in result.get_asset_check_evaluations() if each.check_name == name)


def holding_out_train(split):
    train = split.train
    rows = (train.user_ids, train.item_ids, train.indptr, train.items, train.values, train.times)
    return replace(split, held_out=HeldOut(*rows, user_rows=train.lengths))


@pytest.fixture
def leaky(published, monkeypatch):
    """New data for `demo`, cut by a splitter with a bug: it holds out what it trains on."""
    sound = Splitter.split

    def leaking(splitter, rows):
        split = sound(splitter, rows)
        leaks = rows.n_users == TINY["users"]
        return holding_out_train(split) if leaks else split

    monkeypatch.setattr(Splitter, "split", leaking)
    other = {"demo": TINY | {"users": 50}}
    published.configure(datasets={"demo": {"demo": TINY}, "other": other})
    return published


def test_a_failed_check_lists_its_offenders(leaky):
    result = launch(leaky)
    check = evaluation(result, "no_overlap")
    assert not result.success and not check.passed
    assert check.metadata["offenders"].value > 50
    header, _, *rows = check.metadata["first_offenders"].value.splitlines()
    assert header.replace("|", " ").split() == ["user", "item"]
    assert len(rows) == 50


@pytest.mark.slow
def test_another_datasets_run_does_not_publish_what_failed_a_check(leaky):
    before = leaky.query("FROM recall")
    outcome = leaky.run()
    assert list(outcome.published) == ["other"]
    assert "no_overlap" in outcome.problems[0]
    assert leaky.query("FROM recall WHERE dataset = 'demo'") == before

    assert "no_overlap" in leaky.run("demo").problems[0]  # though its artifact is now there


@pytest.mark.parametrize("asset", ["published", "report", "timing/published"])
def test_selecting_a_late_asset_alone_does_not_get_past_a_check(leaky, asset):
    before = leaky.folder.database.read_bytes()
    launch(leaky)
    (problem,) = failures(launch(leaky, only=asset).all_events)
    assert "demo/split fails no_overlap" in problem.message
    assert leaky.folder.database.read_bytes() == before


def test_an_asset_with_a_damaged_input_names_the_asset_to_run(published):
    next(published.folder.artifacts.glob("demo/models/EASE/*/*.npy")).unlink()
    (problem,) = failures(launch(published, only="deltas").all_events)
    assert "the asset demo/models/EASE is out of date, missing or damaged" in problem.message
    assert launch(published, only="models/EASE").success
    assert launch(published, only="deltas").success


def test_the_timing_job_builds_and_publishes_nothing_after_a_change_of_settings(published):
    before = published.folder.database.read_bytes(), sorted(published.folder.artifacts.rglob("*"))
    published.set_l2(7)
    (problem,) = failures(launch(published, "timing").all_events)
    assert "the asset demo/models/EASE is out of date" in problem.message
    after = published.folder.database.read_bytes(), sorted(published.folder.artifacts.rglob("*"))
    assert after == before


def test_a_repeat_that_fails_a_check_is_not_published(published, monkeypatch):
    sound, before = Splitter.split, published.tables()

    def leaking_once_reseeded(splitter, rows):
        split = sound(splitter, rows)
        return holding_out_train(split) if splitter.rule.seed else split

    monkeypatch.setattr(Splitter, "split", leaking_once_reseeded)
    published.configure(repeats=1)
    (problem,) = published.run().problems
    assert "no_overlap fails" in problem
    assert published.tables() == before


def test_drift_warns_and_names_the_cells_but_is_published(published):
    before = published.query("FROM recall")
    published.set_l2(0.01, nightly={"max_drift": 0})
    result = launch(published, "quality")
    check = evaluation(result, "no_drift")
    assert result.success and not check.passed
    assert "EASE" in check.metadata["first_offenders"].value
    assert published.query("FROM recall") != before


@pytest.mark.slow
def test_a_dataset_that_cannot_be_fetched_blocks_no_other(empty, monkeypatch, tmp_path):
    monkeypatch.setattr(movielens, "fetch", partial(movielens.fetch, grouplens=None))
    monkeypatch.setenv("RECS_BENCH_MIRROR", f"http://127.0.0.1:{empty.free_port()}")
    monkeypatch.setenv("RECS_BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("RECS_BENCH_DATA", raising=False)
    empty.configure(datasets={"ml-1m": {}, "demo": {"demo": TINY}})

    outcome = empty.run()
    (problem,) = outcome.problems
    assert "could not get ml-1m" in problem and "RECS_BENCH_MIRROR" in problem
    assert not outcome.bad_input
    assert empty.query("SELECT dataset FROM datasets") == [("demo",)]


@pytest.mark.slow
def test_a_warning_raises_an_alert_only_when_it_is_new(published):
    published.configure(
        datasets={"demo": {"demo": TINY, "sample_users": 5}}, nightly={"max_drift": 1}
    )
    (alert,) = warnings(launch(published, "quality").all_events)
    assert "only 5 users are judged" in alert
    again = launch(published, "quality")
    assert not evaluation(again, "no_warnings").passed
    assert warnings(again.all_events) == []
