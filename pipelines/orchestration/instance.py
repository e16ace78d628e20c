"""The Dagster instance in the output folder, and keeping it in working order."""

import atexit
import json
import re
import shutil
import socket
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

import dagster as dg
import psutil

from assets.defs.resource import PROCESS_TAG
from pipelines.orchestration.definitions import EVERYTHING
from recs_core.atomic import write_whole
from warehouse.storage.folder import Folder, is_locked_by_another

KEPT_RUNS = 100
_OUR_JOBS = (EVERYTHING, "quality", "timing", "__ASSET_JOB")
_STARTING_SECONDS = 120
_UNFINISHED = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


def open_instance(folder: Folder) -> dg.DagsterInstance:
    """The caller holds the folder's lock, or two first runs would both create the databases."""
    home = folder.dagster_home
    if not (home / "dagster.yaml").exists():
        write_whole(home / "dagster.yaml", Path(__file__).with_name("dagster.yaml").read_bytes())
    return dg.DagsterInstance.from_config(str(plain_path(home)))


@cache
def plain_path(folder: Path) -> Path:
    """The folder, by way of a link if Dagster would take its path for a pattern or a URL."""
    if not re.search(r"[\[*?%#]", str(folder)):
        return folder
    link = Path(mkdtemp(prefix="recs-bench-"), folder.name)
    atexit.register(shutil.rmtree, link.parent, ignore_errors=True)
    link.symlink_to(folder)
    return link


def reap_killed_runs(instance: dg.DagsterInstance, folder: Folder) -> int:
    """Fail the runs whose process is gone. One of them would hold the only slot for ever."""
    reaped = 0
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run = record.dagster_run
        # A re-execution starts out with the tags of the run that it repeats.
        tagged_run, *process = json.loads(run.tags.get(PROCESS_TAG, "[null]"))
        if tagged_run == run.run_id:
            dead = _is_dead(folder, *process)
        else:  # it never got as far as saying which process it is
            waited = time.time() - record.update_timestamp.timestamp()
            dead = run.job_name in _OUR_JOBS and waited > _STARTING_SECONDS
        # It may have finished and left since it was listed.
        if dead and (now := instance.get_run_by_id(run.run_id)) and not now.is_finished:
            instance.report_run_failed(now, "The run's process was killed.")
            reaped += 1
    return reaped


def _is_dead(folder: Folder, host: str, pid: int, created: float) -> bool:
    if host != socket.gethostname():  # a container or a laptop may have a new name
        return not is_locked_by_another(folder)
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE or abs(process.create_time() - created) > 5
    return True


def forget_old_runs(instance: dg.DagsterInstance) -> None:
    """Delete Dagster's logs of all but our latest runs. The warehouse's history is not touched."""
    ours = [run for run in instance.get_runs(limit=KEPT_RUNS + 50) if PROCESS_TAG in run.tags]
    for run in ours[KEPT_RUNS:]:
        if run.is_finished:
            instance.delete_run(run.run_id)
            # On SQLite each run has a file, which Dagster empties but leaves at its full size.
            if file_of := getattr(instance.event_log_storage, "path_for_shard", None):
                Path(file_of(run.run_id)).unlink(missing_ok=True)
