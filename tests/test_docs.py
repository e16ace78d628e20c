"""Runs the docs on the example shop.

A block that starts with `# name.ext` is saved as that file, and `text` is not run.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import chdir
from functools import partial
from pathlib import Path

import pytest

from pipelines.settings import Benchmark
from recs_core.experiment.suite import Suite

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES = [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
ON_A_FRESH_EXAMPLE = ("own-data.md", "attributes.md", "ranker.md")
"""The other pages go on where the README ends. The one that erases a user comes last."""


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def install_wheel(site):
    """The wheel is installed alone, and borrows its dependencies from this environment."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", site, ROOT], check=True)
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", site, *site.glob("*.whl")], check=True
    )
    return site


class Reader:
    """Types each snippet as it stands, except for the port. With a `site`, every command is a
    process of that installation."""

    def __init__(self, shell, workplace, site=None):
        self.shell, self.workplace, self.site = shell, workplace, site
        self.port, self.names, self.printed = str(workplace.free_port()), {}, ""
        folders = [*([site / "bin"] if site else []), Path(sys.executable).parent]
        path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
        workplace.environment |= {"PYTHONPATH": str(site or ROOT), "PATH": path, "no_proxy": "*"}

    def follow(self, page):
        for language, code in blocks(page):
            assert language in ("sh", "python", "toml", "sql", "json", "text")
            if saved := re.match(r"# (\w+\.\w+)\n", code):
                self.shell.write(saved[1], code)
            elif language == "sh":
                for line in code.replace("8000", self.port).splitlines():
                    self.printed = self.type(line)
            elif language == "python":
                with chdir(self.shell.folder):
                    exec(code, self.names)
            elif language == "toml":
                Suite.of(Benchmark.parse(tomllib.loads(code)))
            elif language == "json" and "item_ids" in code:
                assert json.loads(code).keys() == json.loads(self.printed).keys()
            elif language == "sql":
                assert self.shell.sql(code), code

    def type(self, line):
        command, *arguments = shlex.split(line.removesuffix("&"))
        if line.endswith("&"):
            self.workplace.start(command, *arguments, "--port", self.port)
            return ""
        if command == "recs-bench" and not self.site:
            return self.shell(*arguments).out
        if "visitors.py" in arguments:
            arguments += ["--service", f"http://127.0.0.1:{self.port}"]
        process = self.workplace.start(command, *arguments)
        assert self.workplace.finish(process) == 0, process.output()
        return process.output()


@pytest.fixture
def reader(shell, empty, monkeypatch):
    monkeypatch.setattr("recs_core.retriever.timing._MAX_REQUESTS", 20)
    (empty.path / "benchmark.toml").unlink()
    return partial(Reader, type(shell)(empty.path), empty)


@pytest.mark.slow
def test_the_readme_goes_from_the_example_to_a_won_trial_and_the_manual_goes_on(reader):
    (reader := reader()).follow(MANUAL[0])
    assert "Yes: in an interleaved trial" in reader.printed and "was promoted" in reader.printed
    assert "Learned is now in service at N = 10" in reader.printed
    assert "At N = 10, Learned clearly beats" in reader.printed
    following = (page for page in MANUAL[1:] if page.name not in ON_A_FRESH_EXAMPLE)
    for page in sorted(following, key=lambda page: page.name == "company.md"):
        reader.follow(page)


@pytest.mark.slow
@pytest.mark.long
def test_the_readme_runs_from_a_wheel(reader, tmp_path):
    (reader := reader(install_wheel(tmp_path / "site"))).follow(MANUAL[0])
    assert "was promoted" in reader.printed


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [pytest.param(ON_A_FRESH_EXAMPLE[0], marks=pytest.mark.long), *ON_A_FRESH_EXAMPLE[1:]]
)
def test_a_page_runs_on_a_fresh_example(reader, name):
    (reader := reader()).type("recs-bench init --example")
    reader.follow(ROOT / "docs" / name)
    assert reader.shell.sql("FROM advice")


def test_the_example_replaces_no_file_and_the_contributors_snippets_run(shell):
    shell.write("orders.csv", "mine")
    assert "orders.csv exists" in shell("init", "--example", status=2).err
    assert [path.read_text() for path in shell.folder.iterdir()] == ["mine"]
    for language, code in blocks(ROOT / "CONTRIBUTING.md"):
        if language == "python":
            exec(code, {})


def test_the_manual_has_at_most_15_000_words_outside_the_generated_tables():
    text = " ".join(page.read_text("utf-8") for page in MANUAL)
    written = re.sub(r"<!-- \w+ -->.*?<!-- end -->", "", text, flags=re.S)
    assert sum(bool(re.search(r"\w", word)) for word in written.split()) <= 15_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
