"""Real processes, killed, interrupted, starved of disk and run at once."""

import os
import random
import shutil
import signal
import subprocess
import time

import pytest

pytestmark = pytest.mark.slow

STEPS = ["raw", "interactions", "split", "models/", "rankings/", "candidates/", "metrics"]


@pytest.fixture
def undisturbed(new_workplace):
    """The tables for each of two settings."""
    workplace, tables = new_workplace("undisturbed"), {}
    for l2 in (1, 100):
        workplace.set_l2(l2)
        workplace.run()
        tables[l2] = workplace.tables()
    assert tables[1] != tables[100]
    return tables


def signal_at(workplace, number, is_time, delay):
    """Start a forced run, and signal it `delay` seconds after `is_time` of what it has said."""
    run = workplace.start_run("--force")
    workplace.wait_for(lambda: is_time(run.output()) or run.poll() is not None, every=0.005)
    time.sleep(delay)
    if run.poll() is None:
        os.killpg(run.pid, number)
    workplace.finish(run)
    return run


@pytest.mark.long
@pytest.mark.parametrize("seed", [0, 3, 4])
def test_a_first_run_killed_while_it_sets_up_dagster_can_be_run_again(empty, published, seed):
    files = ["history/runs.db", "history/runs/index.db", "schedules/schedules.db"]
    files += ["history/runs/*-*.db", "dagster.yaml"]
    home, delay = empty.folder.dagster_home, random.Random(seed).uniform(0, 0.05)
    run = signal_at(empty, signal.SIGKILL, lambda _: any(home.glob(files[seed])), delay)
    assert run.returncode == -signal.SIGKILL
    assert empty.run().problems == []
    assert empty.tables() == published.tables()


@pytest.mark.long
def test_a_kill_at_any_moment_leaves_a_whole_warehouse(empty, undisturbed):
    rng, kills, l2 = random.Random(0), 0, 1
    empty.set_l2(l2)
    empty.run()

    def after(step):
        return lambda said: f"demo/{step}" in said

    def building_the_warehouse(_):
        return any(empty.folder.root.glob(".warehouse.duckdb.*"))

    while kills < 6:
        empty.set_l2(l2 := 101 - l2)
        moment = [after(rng.choice(STEPS)), after("deltas"), building_the_warehouse][kills % 3]
        run = signal_at(empty, signal.SIGKILL, moment, rng.uniform(0, 0.6))
        assert run.returncode in (0, -signal.SIGKILL), run.output()
        kills += run.returncode != 0
        assert empty.tables() in undisturbed.values()
        assert empty.run().problems == []
        assert empty.tables() == undisturbed[l2]
    assert not building_the_warehouse("")


@pytest.mark.parametrize(("said", "delay"), [("models/", 0.02), ("deltas", 0.15)])
def test_ctrl_c_stops_a_run_quietly(published, said, delay):
    before = published.tables()
    run = signal_at(published, signal.SIGINT, lambda out: f"demo/{said}" in out, delay)
    assert run.returncode == 130, run.output()
    assert "Traceback" not in run.output() and "error" not in run.output()
    assert published.tables() == before
    assert published.run().problems == []
    assert published.tables() == before


@pytest.mark.long
def test_two_runs_at_once_take_turns(empty, published):
    runs = [empty.start_run("--force") for _ in range(2)]
    assert [empty.finish(run) for run in runs] == [0, 0], [run.output() for run in runs]
    assert empty.tables() == published.tables()
    assert empty.query("SELECT count(*) FROM history.runs") == [(2,)]


# In a mount namespace of its own: move the results to a tmpfs, leave $1 KB free, run, move back.
ON_A_SMALL_DISK = """
mv results before && mkdir results && mount -t tmpfs -o size=64m tmpfs results || exit 99
cp -a before/. results
fallocate -l $(($(df -k --output=avail results | tail -1) - $1))K results/filler
shift; "$@"; status=$?
rm results/filler; cp -a results after; umount results; rm -r results before; mv after results
exit $status
"""


def can_mount():
    command = ["unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", "/mnt"]
    return shutil.which("unshare") and subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("free_kb", "headroom_kb"),
    [(0, 16_384), (16_400, 16_384), (2000, 0)],
    ids=["at the start", "at an artifact", "at the warehouse"],
)
@pytest.mark.long
def test_a_full_disk_gives_one_plain_message_and_loses_nothing(published, free_kb, headroom_kb):
    if not can_mount():
        pytest.skip("needs a mount namespace")
    before = published.tables()
    published.set_l2(7)
    shell = ["unshare", "-rm", "sh", "-c", ON_A_SMALL_DISK, "sh", free_kb]
    *python, main = published.recs_bench
    main = f"from warehouse.storage import folder; folder.HEADROOM = {headroom_kb} << 10; {main}"
    run = published.start(*shell, *python, main, "run", "--no-timing")
    assert published.finish(run) == 1, run.output()
    (message,) = (line for line in run.output().splitlines() if not line.startswith("demo/"))
    assert message.startswith("error: ") and "the disk is full" in message
    assert published.tables() == before

    assert published.run().problems == []
    recovered = published.tables()
    published.run(force=True)
    assert before != recovered == published.tables()
