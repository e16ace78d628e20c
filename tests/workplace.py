"""A folder with settings in it, and the ways in which a user works there."""

import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import dagster as dg
import psutil
import pytest
import requests
import tomlkit
import uvicorn
from prometheus_client.parser import text_string_to_metric_families

from pipelines.orchestration import running
from pipelines.orchestration.instance import open_instance
from pipelines.project import Project
from warehouse.storage.database import connect
from warehouse.storage.folder import Folder

CHECKOUT = Path(__file__).parents[1]
PATIENCE = 300
"""Seconds. Only a hang should ever reach it, however busy the machine."""
SMALL = {
    "suite": "none",
    "budgets": [5, 10],
    "generators": {"EASE": {}, "ItemKNN": {}},
    "merges": [{"members": ["EASE", "ItemKNN"]}],
    "datasets": {"demo": {"demo": {"users": 80, "items": 100, "rows": 1500}}},
}


class Workplace:
    recs_bench = (sys.executable, "-P", "-c", "from pipelines.cli import main; main()")

    def __init__(self, path, on_disk=True):
        self.on_disk = on_disk
        self.path, self.folder = path, Folder(path / "results")
        self.environment = os.environ | {"PYTHONPATH": str(CHECKOUT)}
        self.built, self._started = [], []
        path.mkdir(exist_ok=True)
        self.configure()

    def open_instance(self, folder):
        """The quick tests log Dagster's runs in memory, which saves seconds on each."""
        return open_instance(folder) if self.on_disk else nullcontext(self._in_memory)

    @cached_property
    def _in_memory(self):
        return dg.DagsterInstance.ephemeral()

    def configure(self, **changes):
        (self.path / "benchmark.toml").write_text(tomlkit.dumps(SMALL | changes))

    def set_l2(self, l2, **changes):
        self.configure(generators={"EASE": {"l2": l2}, "ItemKNN": {}}, **changes)

    @property
    def project(self):
        return Project.open(self.path / "benchmark.toml", self.folder.root)

    def run(self, *datasets, force=False, timed=False):
        """In this process. Afterwards, `built` names the assets that were not reused."""
        project, self.built = self.project, []
        requests = project.requested(list(datasets or project.settings.datasets), {})
        with self._noting_builds(), patch.object(running, "open_instance", self.open_instance):
            return running.run(project, requests, force, timed)

    @contextmanager
    def _noting_builds(self):
        def note(record):
            if hasattr(record, "built"):
                self.built.append(record.args[0].partition("/")[2])
            return True

        log = logging.getLogger("recs_bench")
        log.setLevel(logging.INFO)
        log.addFilter(note)
        try:
            yield
        finally:
            log.removeFilter(note)

    def query(self, sql):
        with connect(self.folder) as db:
            return db.execute(sql).fetchall()

    def tables(self):
        """A digest of each table and view of schema main."""
        with connect(self.folder) as db:
            names = db.execute("SHOW TABLES").fetchall()
            digest = 'SELECT count(*), sum(hash(t)) FROM "{}" AS t'
            return {name: db.execute(digest.format(name)).fetchone() for (name,) in names}

    def start(self, *command, **options):
        """A process that leads its own group, as a terminal's job does."""
        output = self.path / f"process{len(self._started)}.log"
        with output.open("w") as file:
            streams = {"stdout": file, "stderr": file} | options
            process = subprocess.Popen(
                [*map(str, command)],
                cwd=self.path,
                env=self.environment,
                text=True,
                start_new_session=True,
                # A shell's background job ignores Ctrl-C, and would hand that down.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                **streams,
            )
        process.output = output.read_text
        self._started.append(process)
        return process

    def start_run(self, *flags):
        return self.start(*self.recs_bench, "run", "--no-timing", *flags)

    def start_ui(self):
        self.ui_address = f"http://127.0.0.1:{(port := self.free_port())}"
        ui = self.start(*self.recs_bench, "ui", "--port", port)
        self.wait_for(lambda: ui.poll() is not None or self._has_assets())
        assert ui.poll() is None, ui.output()
        return ui

    def start_server(self, folder, *flags):
        server = self.start(
            *self.recs_bench, "serve", folder, "--port", port := self.free_port(), *flags
        )
        client = Client(port)
        self.wait_for(lambda: server.poll() is not None or client.health(), every=0.1)
        assert server.poll() is None, server.output()
        return server, client

    def _has_assets(self):
        with suppress(requests.ConnectionError):
            return self.graphql("{ assetNodes { id } }")["assetNodes"]

    def graphql(self, query):
        with requests.Session() as session:
            session.trust_env = False
            answer = session.post(f"{self.ui_address}/graphql", json={"query": query}).json()
        return answer["data"]

    @staticmethod
    def finish(process):
        return process.wait(PATIENCE)

    @staticmethod
    def wait_for(condition, every=0.5):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(every)
        return result

    @staticmethod
    def free_port():
        with socket.create_server(("127.0.0.1", 0)) as server:
            return server.getsockname()[1]

    def wait_for_port(self, port):
        def answers():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        self.wait_for(answers)

    def close(self):
        for process in self._started:
            if process.poll() is None:
                for member in psutil.Process(process.pid).children(recursive=True):
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
                process.kill()
                process.communicate()


def _is_on_disk(request):
    return "slow" in request.keywords and "in_memory" not in request.keywords


@pytest.fixture
def new_workplace(tmp_path, request):
    made = []

    def make(name):
        made.append(Workplace(tmp_path / name, _is_on_disk(request)))
        return made[-1]

    yield make
    for workplace in made:
        workplace.close()


@pytest.fixture
def empty(new_workplace):
    """Settings, and no results yet."""
    return new_workplace("my project")


@pytest.fixture(scope="session")
def _first_run(tmp_path_factory):
    workplace = Workplace(tmp_path_factory.mktemp("published"))
    assert workplace.run().problems == []
    saved = tmp_path_factory.mktemp("saved") / "copy"
    return workplace.path, shutil.copytree(workplace.path, saved)


@pytest.fixture
def published(_first_run, request):
    """After one run. It is restored in place, because the views hold absolute paths."""
    path, saved = _first_run
    shutil.rmtree(path)
    workplace = Workplace(shutil.copytree(saved, path), _is_on_disk(request))
    yield workplace
    workplace.close()


class Client(requests.Session):
    """For a server on loopback."""

    def __init__(self, port):
        super().__init__()
        self.trust_env, self.port = False, port

    def request(self, method, path, **options):
        return super().request(
            method, f"http://127.0.0.1:{self.port}{path}", timeout=PATIENCE, **options
        )

    def retrieve(self, **body):
        return self.post("/retrieve", json=body)

    def post_events(self, *events, path="/events", **options):
        return self.post(path, json={"events": events}, **options)

    def metrics(self, path="/metrics", **options):
        families = text_string_to_metric_families(self.get(path, **options).text)
        return {sample.name: sample for family in families for sample in family.samples}

    def health(self):
        """None until it is warm."""
        with suppress(requests.ConnectionError):
            return answer.json() if (answer := self.get("/health")).ok else None


@contextmanager
def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            with Client(listener.getsockname()[1]) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
