"""`recs-bench ui`: Dagster's web server and daemon, on the output folder's instance."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import psutil
import requests

from assets.defs.advice import REPORT_ADDRESS
from pipelines.cli.report_server import serving_report
from pipelines.cli.terminal import console
from pipelines.location import SHOWN_DATASETS
from pipelines.orchestration import alerts
from pipelines.orchestration.automation import nightly_schedule
from pipelines.orchestration.definitions import definitions, store_of
from pipelines.orchestration.instance import open_instance, plain_path, reap_killed_runs
from pipelines.project import Project
from recs_core.atomic import write_whole
from recs_core.errors import InputError
from warehouse.storage.folder import locked

_Versions: TypeAlias = tuple[object, Mapping[str, object]]
"""The settings, and each asset's version."""

_HOST = "127.0.0.1"
_DG = "from dagster_dg_cli.cli import main; main()"
_REPORT_PORT_OFFSET = 100
_POLL_SECONDS = 3
_STOPPING_SECONDS = 5
_RELOAD = """mutation {
    reloadRepositoryLocation(repositoryLocationName: "recs-bench") { __typename }
}"""


def serve(config: Path | None, out: Path, port: int) -> int:
    project = Project.open(config, out)
    watcher = _Watcher(config, project, _versions(project))
    with socket.socket() as probe:
        if probe.connect_ex((_HOST, port)) == 0:
            raise InputError(f"port {port} is in use. Choose another with --port.")
    with locked(project.folder), open_instance(project.folder) as instance:
        reap_killed_runs(instance, project.folder)
    home = plain_path(project.folder.dagster_home)
    # Dagster puts the working directory first on the path. In the user's own, a package named
    # `assets` or `pipelines` would hide ours.
    location = {"module_name": "pipelines.location", "location_name": "recs-bench"}
    workspace = {"load_from": [{"python_module": location | {"working_directory": str(home)}}]}
    write_whole(home / "workspace.yaml", json.dumps(workspace).encode())
    environment = {
        "DAGSTER_HOME": str(home),
        "RECS_BENCH_OUT": str(project.folder.root),
        "RECS_BENCH_CONFIG": str(config.absolute() if config else ""),
        "RECS_BENCH_STARTED_IN": str(Path.cwd()),
        SHOWN_DATASETS: " ".join(each.name for each in project.scheduled_datasets()),
        "PYTHONWARNINGS": "ignore",
    }
    for name in {"RECS_BENCH_DATA", "RECS_BENCH_CACHE"} & os.environ.keys():
        environment[name] = os.environ[name] and str(Path(os.environ[name]).expanduser().absolute())
    command = [sys.executable, "-c", _DG, "dev", "-w", "workspace.yaml"]
    command += ["--host", _HOST, "--port", str(port), "--log-level", "warning"]

    say = console(stderr=True).print
    address = f"http://{_HOST}:{port}"
    say("Starting the UI, which takes a few seconds. Ctrl-C stops it, and the nightly schedule.")
    for dataset in project.scheduled_datasets():
        say(f"Advice:  {address}/assets/{dataset.name}/advice")
    say(f"Graph:   {address}/asset-groups")
    # A script's background job starts with SIGINT ignored, and Dagster then ignores SIGTERM too.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with (
        serving_report(project.folder, _HOST, port + _REPORT_PORT_OFFSET) as report,
        subprocess.Popen(
            command, cwd=home, env=os.environ | environment | {REPORT_ADDRESS: report}
        ) as server,
    ):
        say(f"Report:  {report}")
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return 1 if server.wait(_POLL_SECONDS) else 0
                watcher.poll(address)
        except KeyboardInterrupt:
            pass
        finally:
            if server.poll() is None:
                _stop(server)
    return 0


@dataclass
class _Watcher:
    """Reloads the UI after an edit, so that what the edit outdates shows as stale."""

    config: Path | None
    project: Project
    """The last that could be used."""
    shown: _Versions | str
    """What the UI has loaded, or else why it could not."""
    error: str | None = None

    def poll(self, address: str) -> None:
        say = console(stderr=True).print
        folder = self.project.folder
        error = None
        now: _Versions | str
        try:
            project = Project.open(self.config, folder.root)
            now = _versions(project)
            self.project = project
        except Exception as fault:  # whatever it is, the next edit may mend it
            now = error = str(fault)
        if error and error != self.error:
            message = f"error: nothing runs until the settings are mended. {error}"
            say(message, style="red")
            alerts.queue(folder, "failure", "", [f"recs-bench {message}"])
        elif self.error and not error:
            say("The settings can be used again.")
        if error:  # the sensor that sends alerts is gone with the settings
            for problem in alerts.deliver(folder, self.project.settings.nightly.webhook):
                say(problem)
        self.error = error
        if now != self.shown:
            with suppress(requests.RequestException):
                _reload(address)
                if isinstance(now, tuple) and isinstance(self.shown, tuple):
                    _say_outdated(self.shown[1], now[1])
                self.shown = now


def _stop(server: subprocess.Popen[bytes]) -> None:
    """On Windows, `terminate` gives Dagster no chance to stop the processes that it started."""
    started = psutil.Process(server.pid).children(recursive=True)
    server.terminate()
    server.wait()
    for left in psutil.wait_procs(started, timeout=_STOPPING_SECONDS)[1]:
        with suppress(psutil.NoSuchProcess):
            left.kill()


def _say_outdated(before: Mapping[str, object], now: Mapping[str, object]) -> None:
    """The graph's closed groups do not show it. Each asset comes after its inputs."""
    if outdated := [name for name, version in now.items() if before.get(name) != version]:
        console(stderr=True).print(
            f"After that edit, {len(outdated)} assets are out of date, from {outdated[0]} on. "
            "Materialize all recomputes them."
        )


def _versions(project: Project) -> _Versions:
    nightly_schedule(project.settings.nightly)
    specs = store_of(definitions(project, project.scheduled_datasets())).specs
    return project.settings, {
        key.to_user_string(): spec.code_version for key, spec in specs.items()
    }


def _reload(address: str) -> None:
    with requests.Session() as session:
        session.trust_env = False  # no proxy for our own server
        session.post(f"{address}/graphql", json={"query": _RELOAD}, timeout=120).raise_for_status()
