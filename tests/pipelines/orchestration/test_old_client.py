"""The database file stands alone, and old clients can open it."""

import json
import shutil
import subprocess
import sys

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.long]

TABLES = ["datasets", "recall", "deltas"]
READ = """
import duckdb, json, sys
db = duckdb.connect("copy.duckdb", read_only=True)
print(json.dumps([duckdb.__version__, *(db.sql(f"FROM {t}").fetchall() for t in sys.argv[1:])]))
"""


def test_duckdb_1_1_reads_a_copy_of_the_file_alone(published, tmp_path):
    install = [
        "install",
        "--quiet",
        "--only-binary",
        ":all:",
        "duckdb==1.1.3",
        "--target",
        tmp_path,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    expected = ["1.1.3", *(published.query(f"FROM {table}") for table in TABLES)]
    shutil.copy(published.folder.database, tmp_path / "copy.duckdb")
    shutil.rmtree(published.folder.root)

    read = subprocess.check_output([sys.executable, "-c", READ, *TABLES], cwd=tmp_path, text=True)
    assert read.strip() == json.dumps(expected)
