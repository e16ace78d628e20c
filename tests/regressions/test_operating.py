"""The output folder, the schedule and the commands around them."""

import json
import subprocess
import sys

import dagster as dg
import pytest

from pipelines import location
from pipelines.orchestration.instance import open_instance
from warehouse.storage.folder import Folder


@pytest.fixture
def defs(empty, monkeypatch):
    """Loads the code location, as the UI does."""
    monkeypatch.setenv("RECS_BENCH_CONFIG", str(empty.path / "benchmark.toml"))
    monkeypatch.setenv("RECS_BENCH_OUT", str(empty.folder.root))
    return location.defs


def test_the_launchpad_says_where_a_generators_setting_belongs_and_has_one_force(defs):
    job = defs().resolve_job_def("benchmark")
    assert str(dg.validate_run_config(job, {})).count("'force'") == 1
    config = {"ops": {"demo__models__EASE": {"config": {"l2": 5}}}}
    with pytest.raises(dg.Failure, match=r"benchmark.toml, under \[generators.EASE\]"):
        job.execute_in_process(config, asset_selection=[dg.AssetKey(["demo", "models", "EASE"])])


def test_broken_settings_show_at_the_printed_address(empty, defs, monkeypatch):
    monkeypatch.setenv(location.SHOWN_DATASETS, "demo")
    empty.configure(budget=[5])
    shown = defs().resolve_assets_def(dg.AssetKey(["demo", "advice"]))
    assert "Did you mean 'budgets'" in shown.descriptions_by_key[shown.key]


@pytest.mark.parametrize("enabled", [True, False])
def test_a_schedule_that_was_switched_on_runs_only_if_the_settings_allow(empty, defs, enabled):
    empty.configure(nightly={"enabled": enabled})
    repository = defs().get_repository_def()
    with dg.build_schedule_context(repository_def=repository) as context:
        tick = repository.get_schedule_def("nightly").evaluate_tick(context)
    assert len(tick.run_requests) == enabled


def test_a_run_that_was_killed_under_another_hostname_gives_up_its_slot(command):
    run_id = "11111111-1111-4111-8111-111111111111"
    tags = {"recs-bench/process": json.dumps([run_id, "former-name", 1, 0])}
    started = dg.DagsterRunStatus.STARTED
    command.instance.add_run(dg.DagsterRun("benchmark", run_id, tags=tags, status=started))
    command.run("--dataset", "demo")
    assert command.instance.get_run_by_id(run_id).is_failure


@pytest.mark.parametrize(
    "query",
    [
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'x.csv'",
        "explain (analyze) /* é */ copy recall to 'x.csv'",
        "WITH w AS (COPY recall TO 'x.csv') SELECT 1",
        "COPY (PIVOT recall ON budget) TO 'x.csv'",
        "EXPLAIN ANALYZE PREPARE p AS COPY (SELECT 1) TO 'x.csv'; EXPLAIN ANALYZE EXECUTE p",
        "FROM enable_profiling(save_location = 'x.csv'); SELECT 1",
    ],
)
def test_a_query_cannot_write_a_file(published, new_shell, query):
    shell = new_shell()
    shell.write("x.csv", "mine")
    shell("sql", query, "--out", published.folder.root, status=2)
    assert (shell.folder / "x.csv").read_text() == "mine"


def test_a_query_may_still_explain_and_say_copy(published, shell):
    out = ("--out", published.folder.root)
    assert shell.sql("SELECT max(copy) AS copy FROM (SELECT 'copy' AS copy)", *out) == [
        {"copy": "copy"}
    ]
    assert shell.sql("SELECT count(*) copy FROM recall", *out) == [{"copy": 6}]
    assert shell.sql("EXPLAIN ANALYZE FROM recall", *out)


def test_a_forget_that_was_killed_can_be_repeated(published, new_shell):
    (published.folder.published / "demo.zip").unlink()  # as far as the killed one had come
    new_shell()("forget", "demo", "--out", published.folder.root)
    assert published.query("FROM recall") == []
    assert not list(published.folder.artifacts.rglob("*.npy"))


@pytest.mark.parametrize("name", ["a [b]", "what?"])
def test_dagsters_settings_are_honoured_in_any_folder(tmp_path, name):
    with open_instance(folder := Folder(tmp_path / name / "results")) as instance:
        assert not instance.telemetry_enabled
    assert (folder.dagster_home / "history" / "runs.db").exists()


@pytest.mark.slow
@pytest.mark.long
def test_two_output_folders_can_share_an_artifact_store(new_workplace, tmp_path):
    one, other, shared = new_workplace("one"), new_workplace("other"), str(tmp_path / "store")
    one.configure(artifacts=shared)
    one.run()
    tables = one.tables()
    for l2 in (1, 2, 3):
        other.set_l2(l2, artifacts=shared)
        other.run()
    assert one.tables() == tables
    assert len(list(tmp_path.glob("store/demo/models/EASE/*"))) == 3  # `other` pruned its own first


def test_a_chained_artifact_address_is_refused_at_the_start(command):
    command.configure("artifacts = 'simplecache::memory://bench'")
    assert "chained address" in command.run("--dataset", "demo", status=2).err


def test_redirected_output_is_utf_8_whatever_the_code_page(published):
    command = [sys.executable, "-m", "pipelines", "sql", "SELECT 'Я▲'", "--format", "csv"]
    environment = published.environment | {"PYTHONIOENCODING": "cp1252"}
    assert "Я▲".encode() in subprocess.check_output(command, cwd=published.path, env=environment)


def test_an_edit_anywhere_in_a_generators_package_changes_its_version(empty, defs, monkeypatch):
    (package := empty.path / "our_models").mkdir()
    (package / "__init__.py").write_text("from our_models.popular import Own")
    monkeypatch.syspath_prepend(empty.path)
    empty.configure(generators={"Own": {"kind": "Custom", "source": "our_models:Own"}}, merges=[])
    versions = set()
    for text in ("class Own: ...", "class Own: edited = True"):
        (package / "popular.py").write_text(text)
        specs = defs().resolve_all_asset_specs()
        versions |= {s.code_version for s in specs if s.key.path[1:] == ["models", "Own"]}
    assert len(versions) == 2
