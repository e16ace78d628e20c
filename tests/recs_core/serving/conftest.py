import subprocess

import pytest

from recs_core.serving.service import fresh_events, watching
from tests.workplace import Workplace


@pytest.fixture(scope="module", autouse=True)
def quick_polls():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(watching, "_POLL_SECONDS", 0.01)
        patch.setattr(fresh_events, "_PAUSE_SECONDS", 0.01)
        yield


class RedisServer:
    """A real one on loopback, which keeps its data over a kill."""

    def __init__(self, folder):
        self.folder, self.port = folder, Workplace.free_port()
        self.address = f"redis://:sesame@127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        options = f"--bind 127.0.0.1 --port {self.port} --requirepass sesame --appendonly yes"
        command = ["redis-server", *options.split(), "--appendfsync", "always"]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE)
        assert any(b"Ready to accept" in line for line in self.process.stdout)

    def stop(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def redis(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.stop()


@pytest.fixture(params=["sqlite", pytest.param("redis", marks=pytest.mark.slow)])
def state(request, tmp_path):
    if request.param == "redis":
        return request.getfixturevalue("redis").address
    return tmp_path / "state" / "events.sqlite"
