"""The steps of the serving image, without a container engine."""

import os
import subprocess
import sys

import pytest

import recs_core
from tests.workplace import CHECKOUT

SERVE = """
from recs_core.numerics.kernels import on_compile
with on_compile(lambda: print("compiling", flush=True)):
    from pipelines.cli import main
    main()
"""


@pytest.mark.long
def test_the_service_as_the_image_installs_it_compiles_nothing(empty, orders, products, tmp_path):
    """The kernels are compiled with this environment's libraries, as the pipeline's stage does."""
    prefix = tmp_path / "image"
    subprocess.run(["sh", CHECKOUT / "docker/install.sh", "serving", CHECKOUT, prefix], check=True)
    (site,) = prefix.glob("lib/*/site-packages")
    assert not [*site.glob("dagster*"), *site.glob("duckdb*")]
    kernels = {"NUMBA_CACHE_DIR": str(prefix / "kernels"), "PATH": os.environ["PATH"]}
    precompile = [sys.executable, "-P", "-m", "pipelines.precompile"]
    subprocess.run(precompile, env=kernels | {"PYTHONPATH": str(site)}, check=True)

    results = recs_core.benchmark(orders, items=products, rules={"max_per": {"tags": 9}})
    recs_core.save(results.retriever("Learned"), empty.path / "served")
    (empty.path / "stock.txt").write_text("1\n")
    empty.environment = kernels | {"HOME": "/nonexistent"}
    empty.recs_bench = (prefix / "bin/python", "-P", "-c", SERVE)
    server, client = empty.start_server("served", "--unavailable", "stock.txt", "--log", "log")
    assert client.post_events({"user_id": "7", "item_id": "2"}).ok
    assert (
        len(client.retrieve(user_id="7", n=10, where={"tags": ["staple"]}).json()["item_ids"]) == 9
    )
    assert client.health()["problem"] is None and "compiling" not in server.output()
