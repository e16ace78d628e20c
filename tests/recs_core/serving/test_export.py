import json
import subprocess
import sys

import polars as pl
import pytest

import recs_core
from recs_core import InputError, load, save
from recs_core.serving.exports.folder import copy_export
from recs_core.serving.exports.format import erase_from

FILES = ["retriever.json", "users.arrow", "items.parquet", "train.npz", "model-EASE.npz"]


def stored(export, name):
    """A file's name has its checksum before the suffix."""
    (file,) = export.glob(name.replace(".", "*."))
    return file


@pytest.fixture
def export(full, tmp_path):
    save(full.retriever("EASE"), tmp_path / "export")
    return tmp_path / "export"


def test_serving_imports_neither_dagster_nor_duckdb(export, pytestconfig):
    code = (
        "import sys, recs_core; items = recs_core.load(sys.argv[1]).retrieve(1, 3).item_ids;"
        "print(len(items), *{'dagster', 'duckdb'} & set(sys.modules))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code, export], cwd=pytestconfig.rootpath
    )
    assert output.split() == [b"3"]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("kept", [None, 0, 100])
def test_a_missing_or_cut_off_file_is_refused(export, name, kept):
    content = (file := stored(export, name)).read_bytes()
    file.unlink()
    if kept is not None:
        file.write_bytes(content[:kept])
    with pytest.raises(InputError, match="Export it again"):
        load(export)


def test_a_file_from_another_export_is_refused(export):
    pl.read_parquet(file := stored(export, "items.parquet")).reverse().write_parquet(file)
    with pytest.raises(InputError, match=r"items\.parquet.*Export it again"):
        load(export)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "Upgrade recs-bench"),
        ({"format": "1"}, "Export it again"),
        ({"generators": []}, "Export it again"),
        ({"generators": {}}, "Export it again"),
    ],
)
def test_a_newer_or_malformed_index_is_refused(export, change, message):
    index = export / "retriever.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | change))
    with pytest.raises(InputError, match=message):
        load(export)


def test_an_export_replaces_an_earlier_one_but_never_other_files(full, export):
    save(full.retriever("BM25"), export)
    assert not list(export.glob("model-EASE*"))
    (export / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        save(full.retriever("EASE"), export)
    assert load(export).name == "BM25"


def test_a_copy_that_cannot_be_written_does_not_blame_its_source(full, tmp_path):
    save(full.retriever("EASE"), tmp_path / "sound")
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError):
        copy_export(tmp_path / "sound", tmp_path / "file" / "copy")


def test_after_an_erasure_the_other_users_keep_their_lists_and_the_export_its_version(
    full, tmp_path
):
    recs_core.save(full.retriever("ALS"), tmp_path)
    before = recs_core.load(tmp_path)
    gone, *others = before.user_ids
    assert erase_from(tmp_path, [gone]) and not erase_from(tmp_path, [gone])
    after = recs_core.load(tmp_path)
    assert after.retrieve_many(others, 5).equals(before.retrieve_many(others, 5))
    assert after.retrieve(gone, 5).fallback and after.version == before.version
