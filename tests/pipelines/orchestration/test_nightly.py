"""A real daemon, with a night every minute."""

import json
import os
import signal

import dagster as dg
import pytest

from assets.defs.resource import PROCESS_TAG
from pipelines.orchestration.instance import open_instance
from recs_core.reading.demo import Demo
from warehouse.storage.folder import locked

pytestmark = [pytest.mark.slow, pytest.mark.long]


def test_nights_survive_a_kill_reuse_what_they_can_and_raise_alerts(empty, webhook):
    url, posts = webhook
    log = empty.path / "shop.csv"
    Demo(users=80, items=100, rows=1500).log().write_csv(log)
    nightly = {"cron": "* * * * *", "webhook": url, "max_drift": 0}
    empty.configure(datasets={"shop": {"path": "shop.csv"}}, nightly=nightly)
    empty.run()
    Demo(users=80, items=100, rows=1500, seed=1).log().write_csv(log)
    empty.environment["no_proxy"] = "127.0.0.1"
    empty.start_ui()

    def alert(event, run_id):
        texts = (p["text"] for p in posts if (p["event"], p["run_id"]) == (event, run_id))
        return next(texts, None)

    with open_instance(empty.folder) as instance:

        def started():
            runs = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))
            return next((run for run in runs if PROCESS_TAG in run.tags), None)

        def successes():
            nights = {"dagster/schedule_name": "nightly"}
            return instance.get_runs(
                dg.RunsFilter(statuses=[dg.DagsterRunStatus.SUCCESS], tags=nights)
            )

        with locked(empty.folder):  # so that the first night cannot end before it is killed
            killed = empty.wait_for(started)
            os.kill(json.loads(killed.tags[PROCESS_TAG])[2], signal.SIGKILL)

        empty.wait_for(lambda: len(successes()) >= 2)
        second, first = successes()[-2:]
        fits = instance.fetch_materializations(dg.AssetKey(["shop", "models", "EASE"]), 9).records
        reused = {fit.run_id: fit.asset_materialization.metadata["reused"].value for fit in fits}
        assert (reused[first.run_id], reused[second.run_id]) == (False, True)

    nights = [(run.run_id, "schedule") for run in (first, second)]
    history = empty.query("SELECT run_id, trigger FROM history.runs ORDER BY recorded_at")
    assert history[1:3] == nights
    timings = dict(empty.query("SELECT run_id, sum(median_us) FROM machine.latency GROUP BY 1"))
    assert timings[first.run_id] != timings[second.run_id]
    assert "killed" in empty.wait_for(lambda: alert("failure", killed.run_id))
    assert "shop/metrics fails no_drift" in empty.wait_for(lambda: alert("warning", first.run_id))
    assert len(posts) == 2
