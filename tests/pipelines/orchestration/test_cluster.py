"""A real Dask scheduler with two worker processes, and a real S3 server, on loopback."""

import re
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import fsspec
import polars as pl
import pytest
import requests
from distributed import Client

from assets.cluster import on_cluster
from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.reading.files import read_log
from recs_core.reading.files.file_set import FileSet

pytestmark = pytest.mark.slow

# Dask keeps a handful of short tasks on the worker that has their input. It spreads five.
FIVE_BLOCKS = {"demo": {"demo": {"users": 18_000, "items": 100, "rows": 90_000}}}


@pytest.fixture
def local_tables(new_workplace):
    local = new_workplace("local")
    local.configure(datasets=FIVE_BLOCKS)
    assert local.run().problems == []
    return local.tables()


def start_cluster(workplace):
    """The scheduler's address, and the workers by name."""
    dask, port = (sys.executable, "-m", "dask"), workplace.free_port()
    address = f"tcp://127.0.0.1:{port}"
    quiet = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    workplace.start(*dask, "scheduler", "--port", port, *quiet)
    options = ("--no-nanny", "--nthreads", 1, "--local-directory", workplace.path, *quiet)
    workers = {
        name: workplace.start(*dask, "worker", address, "--name", name, *options) for name in "ab"
    }
    with Client(address, timeout=300, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=300)
    return address, workers


def busy_worker(dask_scheduler):
    busy = (worker.name for worker in dask_scheduler.workers.values() if worker.processing)
    return next(busy, None)


def test_a_cluster_gives_the_local_tables_even_if_a_worker_dies(empty, local_tables):
    empty.configure(datasets=FIVE_BLOCKS)
    address, workers = start_cluster(empty)
    with Client(address, timeout=300, set_as_default=False) as client:
        run = empty.start_run("--scheduler", address)
        assert empty.finish(run) == 0, run.output()
        assert empty.tables() == local_tables
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
        assert all(done.values())

        run = empty.start_run("--scheduler", address, "--force")
        busy = empty.wait_for(lambda: client.run_on_scheduler(busy_worker), every=0.002)
        workers[busy].kill()
        assert empty.finish(run) == 0, run.output()
    assert empty.tables() == local_tables


@pytest.mark.long
def test_trials_repeats_and_folds_fan_out_and_give_the_local_tables(empty, new_workplace):
    tuned = {"ItemKNN": {"tune": True}, "MostPopular": {}}
    settings = {"suite": "none", "budgets": [10], "generators": tuned, "repeats": 2}
    split = {"kind": "time-cut", "horizon": "28d", "folds": 2}
    settings |= {"datasets": {"demo": {"split": split}}, "merges": [{"method": "quota"}]}
    (local := new_workplace("local")).configure(**settings)
    assert local.run().problems == []
    empty.configure(**settings)
    address, _ = start_cluster(empty)
    run = empty.start_run("--scheduler", address)
    assert empty.finish(run) == 0, run.output()
    assert empty.tables() == local.tables()
    with Client(address, timeout=300, set_as_default=False) as client:
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) > local.tables()["trials"][0] + 2 * 8


@pytest.mark.long
def test_a_ranker_and_every_users_list_are_the_same_on_a_cluster(empty, new_workplace):
    demo = {"demo": {"demo": {"users": 5000, "items": 100, "rows": 30_000}, "sample_users": 300}}
    settings = {
        "datasets": demo,
        "ranker": {"retrievers": ["EASE"], "params": {"num_iterations": 5}},
    }
    export = (
        "export",
        "--what",
        "recommendations",
        "--retriever",
        "EASE",
        "--with-ranker",
        "--to",
        ".",
    )
    local, (address, _) = new_workplace("local"), start_cluster(empty)
    for place, cluster in ((local, {}), (empty, {"scheduler": address})):
        place.configure(**settings, **cluster)
        for process in (place.start_run, partial(place.start, *place.recs_bench, *export)):
            assert place.finish(started := process()) == 0, started.output()
    assert empty.tables() == local.tables()
    here, there = (
        pl.read_parquet(each.path / "recommendations.parquet") for each in (local, empty)
    )
    assert here.equals(there) and len(here) == 50_000


FILLS_A_CACHE = """
import sys, threading, time, types, distributed
from assets.cluster import on_cluster
from recs_core.numerics.parallel import distribute

def work(shared, part):
    vars(shared).setdefault("cache", threading.Lock())  # which cannot be pickled
    time.sleep(0.2)
    return distributed.get_worker().name, id(shared)

with on_cluster(sys.argv[1]):
    print(*sorted(name for name, _ in set(distribute(work, types.SimpleNamespace, range(20)))))
"""


def test_what_one_worker_caches_on_the_shared_input_does_not_travel_to_another(empty):
    address, _ = start_cluster(empty)
    run = empty.start(sys.executable, "-c", FILLS_A_CACHE, address)
    assert empty.finish(run) == 0, run.output()
    assert run.output().splitlines()[-1] == "a b"  # each has one copy for all its parts


@pytest.mark.long
def test_a_run_fails_in_time_when_every_worker_is_lost(empty):
    empty.configure(datasets=FIVE_BLOCKS)
    address, workers = start_cluster(empty)
    *python, main = empty.recs_bench
    main = f"from assets import cluster; cluster.WORKER_SECONDS = 3; {main}"
    with Client(address, timeout=300, set_as_default=False) as client:
        run = empty.start(*python, main, "run", "--no-timing", "--scheduler", address)
        empty.wait_for(lambda: client.run_on_scheduler(busy_worker), every=0.002)
        for worker in workers.values():
            worker.kill()
        assert empty.finish(run) == 1
    assert "was lost: no worker has been left for 3 s" in run.output()


def use_s3(workplace, port):
    inherited = {k: v for k, v in workplace.environment.items() if not k.startswith("AWS_")}
    workplace.environment = inherited | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    workplace.configure(datasets=FIVE_BLOCKS, artifacts="s3://bench/artifacts")


@pytest.mark.long
def test_artifacts_can_live_on_s3(empty, local_tables):
    use_s3(empty, port := empty.free_port())
    empty.start(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port)
    address, _ = start_cluster(empty)
    empty.wait_for_port(port)
    with requests.Session() as session:
        session.trust_env = False
        session.put(f"http://127.0.0.1:{port}/bench").raise_for_status()

    run = empty.start_run("--scheduler", address)
    assert empty.finish(run) == 0, run.output()
    assert not empty.folder.artifacts.exists()

    digests = (f"SELECT '{name}', count(*), sum(hash(t)) FROM {name} AS t" for name in local_tables)
    sql = empty.start(*empty.recs_bench, "sql", " UNION ALL ".join(digests), "--format", "csv")
    assert empty.finish(sql) == 0, sql.output()
    assert set(sql.output().splitlines()[1:]) == {
        f"{name},{rows},{digest or ''}" for name, (rows, digest) in local_tables.items()
    }

    again = empty.start_run()
    assert empty.finish(again) == 0 and "Nothing has changed" in again.output()

    export = ("export", "--what", "recommendations", "--retriever", "EASE", "--to")
    for folder in ("s3://bench/lists", "lists"):
        assert empty.finish(done := empty.start(*empty.recs_bench, *export, folder)) == 0
    options = {"endpoint_url": f"http://127.0.0.1:{port}", "key": "testing", "secret": "testing"}
    store = fsspec.filesystem("s3", **options)
    (stored,) = store.ls("bench/lists")
    here = pl.read_parquet(empty.path / "lists" / "recommendations.parquet")
    assert pl.read_parquet(store.cat(stored)).equals(here), done.output()


@pytest.mark.long
def test_rights_to_a_prefix_are_enough_and_no_bucket_is_created(empty):
    empty.start(
        sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", s3 := empty.free_port()
    )
    empty.wait_for_port(s3)
    (session := requests.Session()).trust_env = False
    session.put(f"http://127.0.0.1:{s3}/bench").raise_for_status()

    class OnlyThePrefix(BaseHTTPRequestHandler):
        """Answers as S3 does under a policy for bench/artifacts/* and for another bucket."""

        protocol_version = "HTTP/1.1"  # which answers `Expect: 100-continue`

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path, answer = unquote(self.path), None
            if re.match(r"/bench(/|\?.*prefix=)artifacts/|/typo", path):
                address = f"http://127.0.0.1:{s3}{self.path}"
                sent = {name: value for name, value in self.headers.items() if name != "Expect"}
                answer = session.request(self.command, address, data=body, headers=sent)
            if answer is None or (answer.status_code == 404 and path.startswith("/bench")):
                content = (
                    b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
                )
                status, headers = 403, {"Content-Length": len(content)}
            else:
                status, headers, content = answer.status_code, answer.headers, answer.content
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content * (self.command != "HEAD"))

        do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), OnlyThePrefix) as proxy, session:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        use_s3(empty, proxy.server_port)
        for bucket, status in [("bench", 0), ("typo", 2)]:
            empty.configure(artifacts=f"s3://{bucket}/artifacts")
            run = empty.start_run()
            assert empty.finish(run) == status, run.output()
        proxy.shutdown()
        assert "bucket does not exist" in run.output()
        assert session.head(f"http://127.0.0.1:{s3}/typo").status_code == 404


@pytest.mark.long
def test_an_unreachable_store_gives_a_plain_message(empty):
    use_s3(empty, port := empty.free_port())
    run = empty.start_run()
    assert empty.finish(run) == 1
    (message,) = run.output().splitlines()
    assert message.startswith("error: ") and f"127.0.0.1:{port}" in message


def test_an_unreachable_scheduler_gives_a_plain_message(empty):
    address = f"tcp://127.0.0.1:{empty.free_port()}"
    run = empty.start_run("--scheduler", address)
    assert empty.finish(run) == 2
    (message,) = run.output().splitlines()
    assert message.startswith("error: ") and f"no Dask workers answer at {address}" in message


def test_workers_parse_the_files_that_they_share_and_a_fault_names_its_line(empty, monkeypatch):
    for day in range(1, 5):
        lines = "".join(f"u{n % 7},{n % 11 + day},2024-01-0{day}\n" for n in range(30))
        (empty.path / f"day-{day}.csv").write_text(f"user,item,time\n{lines}")
    read = partial(read_log, str(empty.path / "day-*.csv"), LogSettings())
    local, opened, open_here = read(), [], FileSet._open
    monkeypatch.setattr(FileSet, "_open", lambda s, f: opened.append(f.name) or open_here(s, f))
    with on_cluster(start_cluster(empty)[0]):
        assert read().rows.rows() == local.rows.rows() and opened == ["day-1.csv"]
        with (empty.path / "day-3.csv").open("a") as file:
            file.write("u1,3,never\n")
        with pytest.raises(InputError, match=r"day-3\.csv: line 32"):
            read()
