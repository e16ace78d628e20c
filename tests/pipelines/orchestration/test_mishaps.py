"""What goes wrong in a shop's files, tried as real nights with a release."""

from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import dagster as dg
import polars as pl
import pytest

import recs_core
from assets.defs import release
from pipelines.orchestration.failures import warnings
from pipelines.project import Project
from recs_core import InputError
from tests import shop

SETTINGS = """
suite = "none"
budgets = [20]
generators = { EASE = {}, MostPopular = {} }
datasets.shop = { path = "log", eligible = "stock.txt", split = { horizon = "7d", folds = 2 } }
[release]
to = "served"
"""


class Nights:
    def __init__(self, shell):
        self.shell = shell
        self.log = shell.folder / "log"
        self.log.mkdir()
        shell.write("benchmark.toml", SETTINGS)
        self.stock(400)
        self.write(shop.log())

    def stock(self, items):
        self.shell.write("stock.txt", "".join(f"{item + 1}\n" for item in range(items)))

    def write(self, rows):
        for (day,), own in rows.group_by(pl.col("timestamp").dt.date()):
            own.write_csv(self.log / f"{day}.csv", datetime_format="%Y-%m-%d %H:%M:%S")

    def served(self):
        return recs_core.load(self.shell.folder / "served")

    def released(self, *flags):
        said = self.shell("run", "--no-timing", *flags).err
        return self.served(), said

    def refused(self):
        before = self.served().version
        said = self.shell("run", "--no-timing", status=1).err.partition("error: ")[2]
        assert self.served().version == before
        assert "`recs-bench run --accept`" in said
        return said

    def alerts(self):
        instance = self.shell.instance
        logs = instance.all_logs(instance.get_runs()[0].run_id)
        return warnings(entry.dagster_event for entry in logs if entry.dagster_event)


@pytest.fixture
def nights(shell):
    nights = Nights(shell)
    nights.released()
    return nights


def later(days):
    return shop.log(87 + days).filter(pl.col("timestamp") >= shop.START + timedelta(87))


@pytest.mark.slow
@pytest.mark.long
def test_broken_rows_are_refused_by_their_files_until_they_are_mended_or_accepted(nights):
    nights.write(later(3).cast({"user_id": pl.Float64, "item_id": pl.Float64}))
    said = nights.refused()
    assert "only 0% of the new rows' items are known" in said
    assert "log/2026-12-03.csv, log/2026-12-04.csv and log/2026-12-05.csv are new" in said

    nights.write(later(3).select(user_id="item_id", item_id="user_id", timestamp="timestamp"))
    assert "of the new rows' items are known, where 100% is usual" in nights.refused()

    nights.write(later(3))
    last = nights.log / "2026-12-05.csv"
    (copy := nights.log / "2026-12-05 (1).csv").write_bytes(whole := last.read_bytes())
    assert "the rows of 2026-12-05 are there twice" in nights.refused()

    copy.unlink()
    last.write_bytes(whole[: whole.index(b"\n", len(whole) // 2) - 3])
    assert "log/2026-12-05.csv ends in mid-line" in nights.refused()

    last.write_bytes(whole)
    assert nights.released()[0].data_until.day == 5

    nights.stock(60)
    said = nights.refused()
    assert "may be offered fell from 400 to 60" in said and "stock.txt is changed" in said

    nights.stock(400)
    for file in sorted(nights.log.iterdir())[:40]:
        file.unlink()
    said = nights.refused()
    assert "44% of the rows that are in service are gone" in said and "more files are gone" in said
    assert len(nights.released("--accept")[0].train) == 50 * 250


@pytest.mark.slow
def test_a_misdated_row_does_not_hold_up_the_corrected_log_and_a_stalled_one_alerts(nights):
    nights.write(shop.log().head(1).with_columns(timestamp=datetime(2026, 12, 27, 10)))
    nights.released()
    (nights.log / "2026-12-27.csv").unlink()
    nights.write(later(1))
    assert nights.released()[0].data_until.day == 3

    for hours, is_late in [(24, False), (48, True)]:
        with patch.object(release, "datetime") as clock:
            clock.now.return_value = datetime.now(UTC) + timedelta(hours=hours)
            nights.released()
        assert any("has not grown for 2.0 days" in each for each in nights.alerts()) == is_late


@pytest.mark.slow
@pytest.mark.long
def test_a_retriever_that_was_rolled_back_stays_out_until_it_is_accepted(shell):
    def shown():
        event = shell.instance.get_latest_materialization_event(
            dg.AssetKey(["shop", "release", "current"])
        )
        return event.asset_materialization.metadata["version"].value

    nights = Nights(shell)
    shell.write("benchmark.toml", SETTINGS + 'retriever = "MostPopular"')
    first, _ = nights.released()
    shell.write("benchmark.toml", SETTINGS)
    assert nights.released()[0].name == "EASE"
    shell("rollback")
    assert shown() == nights.served().version == first.version

    nights.write(later(1))
    served, said = nights.released()
    assert (served.name, served.data_until.day) == ("MostPopular", 3)
    assert "EASE was rolled back, and stays out" in said
    assert nights.released("--accept")[0].name == "EASE"
    nights.write(later(2))
    assert nights.released()[0].name == "EASE"


@pytest.mark.slow
def test_checks_that_a_failed_gate_kept_from_running_do_not_pass(shell):
    Nights(shell)
    shell.write("benchmark.toml", SETTINGS + 'retriever = "MostPopular"')
    settings = (shell.folder / "benchmark.toml").read_text()
    shell.write("benchmark.toml", settings + '\n[decision]\nbaseline = "EASE"')
    assert shell("run", "--no-timing", status=1).err.count("error: ") == 1
    own = [each for each in shell.check_results() if each.asset_key.path[1] == "release"]
    assert not any(each.passed for each in own)
    assert [each.check_name for each in own if "Not run" not in each.description] == ["gate"]


def test_a_release_finds_the_default_dataset_and_refuses_an_absent_one(shell):
    def released(settings):
        shell.write("benchmark.toml", f"[release]\n{settings}")
        project = Project.open(shell.folder / "benchmark.toml", shell.folder / "results")
        return [each.name for each in project.scheduled_datasets() if each.release]

    assert released('to = "served"') == ["ml-100k"]
    with pytest.raises(InputError, match=r"release\.dataset 'demo'"):
        released('to = "served"\ndataset = "demo"')
    with pytest.raises(InputError, match="~served starts in a home folder that does not exist"):
        released('to = "~served"')
