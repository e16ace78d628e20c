"""A killed run gives up the only slot, and no other run is taken for one."""

import fcntl
import json
import os
import socket

import dagster as dg
import psutil
import pytest

from assets.defs.resource import PROCESS_TAG
from pipelines.orchestration.instance import reap_killed_runs
from warehouse.storage.folder import Folder

RUN, PARENT = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"
HERE, PID, CREATED = socket.gethostname(), os.getpid(), psutil.Process().create_time()


@pytest.mark.parametrize(
    ("process", "is_reaped"),
    [
        pytest.param([RUN, HERE, PID, CREATED], False, id="alive"),
        pytest.param([RUN, HERE, PID, 0], True, id="its pid is now another's"),
        pytest.param([RUN, "elsewhere", PID, 0], True, id="under a former hostname"),
        pytest.param([PARENT, HERE, PID, 0], False, id="re-executing a run that ended"),
    ],
)
def test_only_a_run_whose_process_is_gone_is_failed(process, is_reaped, tmp_path):
    tags, started = {PROCESS_TAG: json.dumps(process)}, dg.DagsterRunStatus.STARTED
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_run(dg.DagsterRun("benchmark", RUN, tags=tags, status=started))
        reap_killed_runs(instance, Folder(tmp_path))
        assert instance.get_run_by_id(RUN).is_failure == is_reaped


def test_a_run_on_another_host_is_alive_while_the_folder_is_locked(tmp_path):
    tags = {PROCESS_TAG: json.dumps([RUN, "elsewhere", PID, 0])}
    with dg.DagsterInstance.ephemeral() as instance, (tmp_path / "run.lock").open("w") as lock:
        instance.add_run(
            dg.DagsterRun("benchmark", RUN, tags=tags, status=dg.DagsterRunStatus.STARTED)
        )
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert reap_killed_runs(instance, Folder(tmp_path)) == 0
