import csv
import shutil
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import pytest

from warehouse.storage.folder import Folder

SHOP = """
suite = "reference"
budgets = [5, 20]
repeats = 1
merges = [{ method = "quota" }, { method = "auto" }]

[generators]
CoVisitation = {}

[datasets.shop]
path = "log.csv"
titles = "titles.csv"
split = "cold-start"
"""


def write_csv(path: Path, rows: list[tuple[object, ...]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


@pytest.fixture(scope="session")
def hostile() -> str:
    return """=1+1 </script><script>window.owned=1</script> <img src=x> <!-- a|b [c](d) "e" 'f'"""


@pytest.fixture(scope="session")
def shop(new_shell, hostile: str) -> Folder:
    """A timed run with Auto, repeats and titles, in which users walk along a ring of 80 items."""
    root = (shell := new_shell()).folder
    random = np.random.default_rng(0)
    log = [
        (user, (user + step) % 80, 1_700_000_000 + 60 * int(step))
        for user in range(120)
        for step in random.integers(1, 4, 10 + user % 15).cumsum()
    ]
    write_csv(root / "log.csv", [("user", "item", "time"), *log])
    write_csv(root / "titles.csv", [("item", "title"), *((i, f"{hostile} {i}") for i in range(80))])
    (root / "benchmark.toml").write_text(SHOP)
    shell("run")
    return Folder(root / "results")


@pytest.fixture(scope="session")
def tiny(new_shell) -> Folder:
    """One judged user and one budget, with no timings and no titles."""
    root = (shell := new_shell()).folder
    baskets = {"ann": ["tea"], "bob": ["tea", "jam"], "cy": ["tea", "jam", "oil"]}
    names = {"jam": "Strawberry jam", "tea": "Tea", "oil": ""}
    train = [(user, item, names[item]) for user, items in baskets.items() for item in items]
    write_csv(root / "tiny.csv", [("user", "item", "Description"), *train])
    write_csv(root / "test.csv", [("user", "item"), ("ann", "jam"), ("ann", "oil")])
    shell("run", "--data", "tiny.csv", "--test", "test.csv", "--budgets", "1", "--no-timing")
    return Folder(root / "results")


@pytest.fixture
def altered(shop: Folder, tmp_path: Path) -> Callable[..., Folder]:
    """A copy of the shop's warehouse alone, after `change` on every table that has `column`."""
    folder = Folder(tmp_path)
    shutil.copy(shop.database, folder.database)

    def alter(change: str, column: str = "dataset", *values: str) -> Folder:
        with duckdb.connect(folder.database) as db:
            tables = db.execute(
                "SELECT schema_name || '.' || table_name FROM duckdb_columns() "
                "SEMI JOIN duckdb_tables() USING (table_oid) WHERE column_name = ?",
                [column],
            )
            for (table,) in tables.fetchall():
                db.execute(change.format(table=table, column=column), values)
        return folder

    return alter


@pytest.fixture
def hostile_names(altered: Callable[..., Folder], hostile: str) -> Folder:
    """The shop, with hostile text as the dataset's name, a generator's, an id and every note."""
    for column in ("retriever", "generator", "other", "member", "best_member", "best_single"):
        altered("UPDATE {table} SET {column} = ? WHERE {column} = 'EASE'", column, hostile)
    for column in ("note", "user_id", "dataset"):
        folder = altered("UPDATE {table} SET {column} = ?", column, hostile)
    return folder
