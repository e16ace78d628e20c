"""A run recomputes what changed and nothing else, and old results make room."""

import pytest

from pipelines.orchestration import instance
from pipelines.orchestration.instance import open_instance
from warehouse.storage.database import connect


def among(built, *groups):
    return [name for name in built if name.startswith(groups)]


def test_an_unchanged_run_recomputes_nothing(published):
    before = published.folder.database.read_bytes()
    assert list(published.run().published) == ["demo"]
    assert published.built == []
    assert published.folder.database.read_bytes() == before


def test_changing_one_generator_refits_it_alone(published):
    published.set_l2(7)
    published.run()
    assert among(published.built, "split", "models", "rankings") == ["models/EASE", "rankings/EASE"]


def test_adding_a_smaller_budget_refits_and_rescores_nothing(published):
    published.configure(budgets=[5, 7, 10])
    published.run()
    assert among(published.built, "models", "rankings", "candidates") == ["candidates/n7"]
    assert published.query("SELECT DISTINCT budget FROM recall ORDER BY 1") == [(5,), (7,), (10,)]


@pytest.mark.slow
@pytest.mark.long
def test_pruning_bounds_the_disk_and_spares_the_previous_warehouse(published, monkeypatch):
    monkeypatch.setattr(instance, "KEPT_RUNS", 2)
    root, files = published.folder.root, []
    for l2 in range(1, 5):
        with connect(published.folder) as previous:
            published.set_l2(l2, nightly={"keep_runs": 2})
            assert published.run().problems == []
            for view in ("candidates", "user_recall"):
                assert previous.execute(f"FROM {view}").fetchall()
        assert published.tables()
        kept = [*published.folder.artifacts.rglob("*"), *root.glob("dagster/**/*.db")]
        files.append(len(kept))

    assert files[2] == files[3]
    assert published.query("SELECT count(*) FROM history.runs") == [(5,)]
    with open_instance(published.folder) as dagster:
        assert dagster.get_runs_count() <= 3
