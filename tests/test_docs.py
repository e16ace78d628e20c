"""Runs the docs. A block that starts with `# name.ext` is saved as that file; `text` is not run."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path

import polars as pl
import pytest

from pipelines.settings import Benchmark
from recs_core.experiment.suite import Suite

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SERVING = ROOT / "docs" / "serving.md"
LONG_PAGES = ("own-data.md", "placements.md")
COOKBOOK = """
suite = "full"
budgets = [10, 50]
repeats = 1
datasets.demo.demo = { users = 120, items = 90, rows = 2400 }
"""


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def write_orders(orders, folder):
    names = ["CustomerID", "sku", "InvoiceDate", "UnitPrice", "Quantity", "Country"]
    invoices = pl.struct("user", "time").rank("dense").alias("InvoiceNo")
    renamed = orders.with_columns(invoices).rename(dict(zip(orders.columns, names, strict=True)))
    renamed.write_csv(folder / "orders.csv")


def install_wheel(site):
    """The wheel is installed alone, and borrows its dependencies from this environment."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", site, ROOT], check=True)
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", site, *site.glob("*.whl")], check=True
    )
    return site


@pytest.mark.slow
@pytest.mark.parametrize("source", ["checkout", pytest.param("wheel", marks=pytest.mark.long)])
def test_the_page_on_serving_runs(source, empty, orders, tmp_path):
    """A wheel has to compile its kernels anew, which takes minutes."""
    site = install_wheel(tmp_path / "site") if source == "wheel" else ROOT
    path = os.pathsep.join(
        [str(site / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    empty.environment |= {"PYTHONPATH": str(site), "PATH": path, "no_proxy": "127.0.0.1"}
    write_orders(orders, empty.path)

    def run(*command):
        process = empty.start(*command)
        assert empty.finish(process) == 0, process.output()
        return process.output()

    port, script, printed = str(empty.free_port()), "", ""
    for language, code in blocks(SERVING):
        if language == "toml":
            (empty.path / "benchmark.toml").write_text(code)
        elif language == "sh":
            for line in code.replace("8000", port).splitlines():
                command = shlex.split(line.removesuffix("&"))
                printed = empty.start(*command) if line.endswith("&") else run(*command)
        elif language == "json":
            assert json.loads(code).keys() == json.loads(printed).keys()
            assert len(json.loads(printed)["item_ids"]) == 3
        elif language == "sql":
            assert len(json.loads(run("recs-bench", "sql", code, "--format", "json"))) == 1
        else:
            script += code
    script += "dg.Definitions.validate_loadable(defs)\nprint(recs_core.__file__)"
    assert str(site) in run(sys.executable, "-c", script)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.long] * (page.name in LONG_PAGES))
        for page in PAGES
        if blocks(page) and page != SERVING
    ],
)
def test_every_snippet_runs(page, shell, orders, products, customers, ml_100k, monkeypatch):
    monkeypatch.setattr("recs_core.retriever.timing._MAX_REQUESTS", 20)
    write_orders(orders, shell.folder)
    products.write_csv(shell.folder / "products.csv")
    customers.write_csv(shell.folder / "customers.csv")
    if page.name == "sql.md":
        shell.write("benchmark.toml", COOKBOOK)
        shell("run")
    names = {}
    for language, code in blocks(page):
        assert language in ("sh", "python", "toml", "sql", "json", "text")
        if saved := re.match(r"# (\w+\.\w+)\n", code):
            shell.write(saved[1], code)
        elif language == "sh":
            for command, *arguments in filter(
                None, (shlex.split(c, True) for c in code.splitlines())
            ):
                if command == "make":  # CI runs it for real
                    assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
                else:
                    assert command == "recs-bench"
                    shell(*arguments)
        elif language == "python":
            with chdir(shell.folder):
                exec(code, names)
        elif language == "toml":
            Suite.of(Benchmark.parse(tomllib.loads(code)))
        elif language == "json":
            assert json.loads(code)
        elif language == "sql":
            assert shell.sql(code), code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
