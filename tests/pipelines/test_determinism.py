import os
import subprocess
import sys

import duckdb
import pytest

from recs_core.reading.demo import Demo


def contents(folder):
    """A hash of the rows of every table and view in schema main."""
    with duckdb.connect(folder / "warehouse.duckdb", read_only=True) as db:
        names = db.sql(
            "SELECT table_name FROM information_schema.tables WHERE table_schema = 'main'"
        )
        return {
            name: db.sql(f"SELECT count(*), sum(hash(t)) FROM main.{name} AS t").fetchall()[0]
            for (name,) in names.fetchall()
        }


@pytest.mark.slow
@pytest.mark.parametrize(
    "suite, users, rows",
    [("reference", 4_200, 30_000), pytest.param("full", 100, 4_000, marks=pytest.mark.long)],
)
def test_schema_main_depends_on_neither_threads_nor_row_order(tmp_path, suite, users, rows):
    log = Demo(users=users, items=600, rows=rows).log()
    for threads, ordered in [("1", log), ("2", log.sample(fraction=1, shuffle=True, seed=1))]:
        ordered.write_csv(tmp_path / f"{threads}.csv")
        command = [sys.executable, "-m", "pipelines", "run", "--data", f"{threads}.csv"]
        command += ["--name", "log", "--split", "leave-one-out", "--suite", suite]
        command += ["--budgets", "5,20", "--no-timing", "--out", threads]
        variables = ["NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"]
        environment = os.environ | dict.fromkeys(variables, threads)
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True)
    one, two = contents(tmp_path / "1"), contents(tmp_path / "2")
    assert one == two
    assert one["candidates"][0] >= users * 25 * 15
