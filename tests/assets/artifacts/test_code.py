"""Which assets an edit outdates. The edits are made in a copy of the source."""

import shutil
from pathlib import Path

import pytest

from assets.artifacts import code
from assets.artifacts.store import ArtifactStore
from assets.defs import dataset_assets
from pipelines.project import Project
from pipelines.settings import Benchmark
from warehouse.storage.folder import Folder

GENERATORS = {"EASE": {"tune": True}, "ItemKNN": {}, "MostPopular": {}}
EVERY_MODEL = {f"models/{name}" for name in GENERATORS}


def forget():
    for cached in (code._parse, code._file_of, code._library_versions):
        cached.cache_clear()


def data_versions():
    forget()
    merges = [{"members": ["EASE", "ItemKNN"], "method": "rrf"}]
    settings = Benchmark(suite="none", budgets=[5], generators=GENERATORS, merges=merges)
    flags = {"ranker": True, "eligible": __file__}
    dataset = Project(settings, Folder(Path()), None).dataset("demo", flags)
    store = ArtifactStore.of("", dataset_assets(dataset))
    return {"/".join(key.path[1:]): store.data_version(key) for key in store.specs}


@pytest.fixture(scope="module")
def before():
    return data_versions()


@pytest.fixture
def outdated(before, tmp_path, monkeypatch):
    """Edits a file, and gives the assets whose artifacts that outdates."""
    for package in code._PACKAGES:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(code._ROOT / package, tmp_path / package, ignore=ignore)
    monkeypatch.setattr(code, "_ROOT", tmp_path)

    def edit(file="recs_core/errors.py", change=lambda text: text + b"EDITED = 1\n"):
        (tmp_path / file).write_bytes(change((tmp_path / file).read_bytes()))
        return {name for name, version in data_versions().items() if version != before[name]}

    yield edit
    forget()


@pytest.mark.parametrize(
    ("file", "refitted"),
    [
        ("retrieval/generators/ease.py", {"models/EASE"}),
        ("numerics/linear_algebra.py", {"models/EASE"}),
        ("retrieval/generators/item_to_item.py", {"models/EASE", "models/ItemKNN"}),
        ("retrieval/top_k.py", EVERY_MODEL),
        ("splits/time_cut.py", EVERY_MODEL),
        ("retrieval/merges/fusion.py", set()),
        ("evaluation/metrics/sets.py", set()),
    ],
)
@pytest.mark.slow
def test_an_edit_refits_only_the_generators_that_depend_on_it(outdated, file, refitted):
    changed = outdated(f"recs_core/{file}")
    assert changed & EVERY_MODEL == refitted
    assert "metrics" in changed


@pytest.mark.parametrize(
    ("file", "asset"),
    [
        ("evaluation/outcomes.py", "ranker/retrievers"),
        ("comparison/paired.py", "ranker/retrievers"),
        ("evaluation/pooling.py", "metrics"),
        ("reading/files/items.py", "split"),
    ],
)
def test_a_stage_is_outdated_by_all_the_code_that_it_runs(outdated, file, asset):
    """The first three pool the folds, and the last reads `eligible`."""
    assert asset in outdated(f"recs_core/{file}")


def test_comments_docstrings_and_line_ends_outdate_nothing(outdated):
    def reword(text):
        return (b"# A comment.\n" + text.replace(b'"""Each', b'"""Every')).replace(b"\n", b"\r\n")

    assert outdated("recs_core/data/interactions.py", reword) == set()


def test_another_numpy_refits_everything(outdated, monkeypatch):
    installed = code.version
    monkeypatch.setattr(code, "version", lambda name: "0" if name == "numpy" else installed(name))
    assert outdated(change=bytes) >= EVERY_MODEL
