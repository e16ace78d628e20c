"""What the code assumed of its libraries and of its machine."""

import os
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

import recs_core
from pipelines import webhook
from pipelines.settings import Benchmark
from recs_core import InputError, limits
from recs_core.numerics import kernels
from tests.workplace import CHECKOUT, Client

POPULAR = {"suite": "none", "budgets": [5], "generators": {"MostPopular": {}}, "split": "random"}


@pytest.fixture
def export(events, tmp_path):
    retriever = recs_core.benchmark(events, **POPULAR).retriever("MostPopular")
    recs_core.save(retriever, tmp_path / "export")
    return tmp_path / "export"


def python(code, *arguments, **variables):
    environment = {k: v for k, v in (os.environ | variables).items() if v is not None}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env=environment, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.slow
def test_an_app_that_gunicorn_preloads_serves(empty, export):
    app = f"import time, recs_core\napp = recs_core.http_app({str(export)!r})\ntime.sleep(0.3)"
    (empty.path / "shop_app.py").write_text(app)
    flags = ["--preload", "-k", "uvicorn.workers.UvicornWorker", "--no-control-socket"]
    address = f"127.0.0.1:{(port := empty.free_port())}"
    server = empty.start(sys.executable, "-m", "gunicorn", *flags, "-b", address, "shop_app:app")
    client = Client(port)
    empty.wait_for(lambda: server.poll() is not None or client.health(), every=0.1)
    assert len(client.retrieve(n=3).json()["item_ids"]) == 3


@pytest.mark.slow
def test_serve_starts_whatever_web_concurrency_says(empty, export):
    empty.environment["WEB_CONCURRENCY"] = "2"
    _, client = empty.start_server(export)
    assert client.retrieve(n=3).ok


TWO_APPS = """
import shutil, sys, prometheus_client, recs_core
from tests.workplace import serving

prometheus_client.Counter("of_the_host", "").inc()
folders = sys.argv[1], shutil.copytree(*sys.argv[1:])
apps = [recs_core.http_app(each, wait=True) for each in folders]
with serving(apps[0]) as first, serving(apps[1]) as second:
    for client in (first, first, second):
        client.retrieve(n=1)
    for text in (client.get("/metrics").text for client in (first, second)):
        counted = (line for line in text.splitlines() if line.startswith("recs_fallbacks_total"))
        print("of_the_host" in text, *counted)
"""


@pytest.mark.slow
def test_two_apps_in_one_host_keep_their_counts_apart(export, tmp_path):
    (counts := tmp_path / "counts").mkdir()
    printed = python(TWO_APPS, export, tmp_path / "copy", PROMETHEUS_MULTIPROC_DIR=str(counts))
    assert printed == [
        "False",
        "recs_fallbacks_total",
        "2.0",
        "False",
        "recs_fallbacks_total",
        "1.0",
    ]


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"cpu.max": "50000 100000", "memory.max": "1000"}),
        (
            "0::/a/b",
            {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000", "a/b/memory.max": "1000"},
        ),
        (
            "4:cpu,cpuacct:/gone\n3:memory:/a",
            {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}
            | {"memory/a/memory.limit_in_bytes": "1000"},
        ),
    ],
    ids=["a container", "a service", "version 1"],
)
def test_a_control_groups_limits_count(own, files, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_usable_cpus", limits._usable_cpus.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert (limits.thread_count(), limits.memory_limit()) == (64, psutil.virtual_memory().total)
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (limits.thread_count(), limits.memory_limit()) == (1, 1000)


THREADS = """
import hashlib, recs_core, faiss, numpy, polars
from recs_core.reading.demo import Demo
from recs_core.retrieval.generators import GENERATORS
from recs_core.retrieval.scorers.index import build_index
from warehouse.storage.database import in_memory

build_index(numpy.eye(9, dtype="float32"))
of_duckdb = in_memory().sql("SELECT current_setting('threads')").fetchall()[0][0]
print(polars.thread_pool_size(), of_duckdb, faiss.omp_get_max_threads())
log = Demo(users=300, items=400, rows=9000).log().cast({"user": str, "item": str, "value": float})
rows = recs_core.Interactions.from_rows(log)
weights = GENERATORS.parse({"kind": "Sequence", "epochs": 1}).fit(rows)
print(hashlib.sha256(b"".join(each.tobytes() for each in weights.values())).hexdigest())
"""


@pytest.mark.slow
def test_every_library_keeps_to_one_limit_and_the_weights_do_not_follow_it():
    one, three = (python(THREADS, NUMBA_NUM_THREADS=n, POLARS_MAX_THREADS=None) for n in "13")
    assert (one[:3], three[:3]) == (["1"] * 3, ["3"] * 3)
    assert one[3] == three[3]


NO_HOME = """
import pwd, sys

def nobody(_):
    raise KeyError

pwd.getpwuid = nobody
import recs_core
print(len(recs_core.load(sys.argv[1]).retrieve(None, 3).item_ids))
"""


@pytest.mark.slow
def test_a_user_without_a_home_can_serve(export):
    assert python(NO_HOME, export, HOME=None, XDG_CACHE_HOME=None, RECS_BENCH_CACHE=None) == ["3"]


def test_a_kernel_cache_that_is_filled_and_read_only_is_used(tmp_path, monkeypatch):
    def double(number):
        return 2 * number

    def refuse(dir):
        raise PermissionError(dir)

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernels, "_cache_folder", kernels._cache_folder.__wrapped__)
    assert kernels.kernel(double)(2) == 4
    monkeypatch.setattr(kernels, "TemporaryFile", refuse)  # no permission stops the root user
    again = kernels.kernel(double)
    assert again(3) == 6
    assert again.stats.cache_hits and not Path(again.stats.cache_path).is_relative_to(tmp_path)


@pytest.mark.parametrize("address", ["nonsense://secret", "https://discord.com/secret"])
def test_a_webhook_that_could_never_be_used_is_refused_with_the_settings(address):
    with pytest.raises(InputError, match=r"nightly\.webhook: Apprise cannot use") as refusal:
        Benchmark.parse({"nightly": {"webhook": address}})
    assert "secret" not in str(refusal.value)


def test_an_alert_that_is_answered_with_see_other_is_delivered_once(monkeypatch):
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(303)
            self.send_header("Location", "/thanks")
            self.end_headers()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert webhook.send(f"http://127.0.0.1:{server.server_port}/", {"text": "a"}) is None
        server.shutdown()
    assert len(posts) == 1


def test_categorical_features_are_refused_with_the_cause(events):
    with pytest.raises(InputError, match="every feature is a number"):
        recs_core.benchmark(events, ranker={"params": {"categorical_feature": "0"}}, **POPULAR)


LOWEST = """
from pipelines.webhook import check_address

teams = "https://prod-1.westus.logic.azure.com:443/workflows/abc/triggers/manual/paths/invoke"
check_address(f"{teams}?api-version=2016-06-01&sig=abc")
"""


@pytest.mark.long
def test_the_lowest_version_of_every_library_installs_and_runs(tmp_path):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    extras = (
        project["optional-dependencies"][name]
        for name in ("ranker", "index", "dask", "s3", "redis")
    )
    needed = [*project["dependencies"], *(each for extra in extras for each in extra)]
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    own_python = tmp_path / "venv" / "bin" / "python"
    lowest = [each.replace(">=", "==") for each in needed]
    install = [own_python, "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*install, CHECKOUT, *lowest], check=True)

    ranker = "ranker.params.num_iterations = 5"
    (tmp_path / "benchmark.toml").write_text(
        f"budgets = [10]\n{ranker}\nrelease.to = 'served'\n[datasets.demo]"
    )
    for command in (["-c", LOWEST], ["-m", "pipelines", "run", "--no-timing"]):
        subprocess.run([own_python, *command], cwd=tmp_path, check=True)
    assert recs_core.load(tmp_path / "served").retrieve("7", 3).item_ids
