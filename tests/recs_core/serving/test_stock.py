"""`serve --unavailable`."""

from functools import partial

import pytest

import recs_core
from tests.workplace import Workplace, serving

wait_for = partial(Workplace.wait_for, every=0.01)


@pytest.fixture
def shop(full, tmp_path):
    """The export's own copy has the best-seller, and the file has the next."""
    retriever = full.retriever("MostPopular")
    top = retriever.retrieve(None, 5).item_ids
    retriever.set_unavailable(top[:1])
    recs_core.save(retriever, tmp_path / "served")
    (path := tmp_path / "stock.txt").write_text(f"{top[1]}\n")
    with serving(recs_core.http_app(tmp_path / "served", wait=True, unavailable=path)) as client:
        client.missing = lambda: [
            i for i in top if i not in client.retrieve(n=5).json()["item_ids"]
        ]
        yield client, path, top


def test_the_file_takes_the_place_of_the_exports_copy_also_after_a_reload(shop, full):
    client, path, top = shop
    assert client.missing() == [top[1]]
    path.write_text(f"sku,name\r\n{top[2]},Mug\r\nunknown,Cup\r\n", "utf-16")
    wait_for(lambda: client.missing() == [top[2]])
    before = client.health()["version"]
    recs_core.save(full.retriever("MostPopular"), path.with_name("served"))
    wait_for(lambda: client.health()["version"] != before)
    assert client.missing() == [top[2]] and client.health()["unavailable"] == 2
    path.write_text("\n")
    wait_for(lambda: client.missing() == [])


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "cannot be read"),
        (b"", "is empty"),
        (b"99999", "mid-line"),
        (b"PAR1\0\1", "cannot be"),
    ],
)
def test_a_missing_or_half_written_file_frees_no_item_and_shows_in_health(shop, content, problem):
    client, path, top = shop
    path.unlink() if content is None else path.write_bytes(content)
    wait_for(lambda: problem in (client.health()["problem"] or ""))
    assert client.missing() == [top[1]]
    assert client.metrics()["recs_unavailable_failed"].value == 1
    path.write_text(f"{top[3]}\n")
    wait_for(lambda: client.missing() == [top[3]])
    assert client.health()["problem"] is None


def test_an_item_that_is_added_without_a_line_break_leaves_too(shop):
    client, path, top = shop
    path.write_text(f"{top[1]}\n{top[4]}")
    wait_for(lambda: client.missing() == [top[1], top[4]])


@pytest.mark.parametrize(("name", "problem"), [("no", "cannot be read"), ("blank", "is empty")])
def test_without_a_list_from_the_start_the_exports_copy_holds(shop, name, problem):
    _, path, top = shop
    path.with_name("blank").touch()
    app = recs_core.http_app(path.with_name("served"), wait=True, unavailable=path.with_name(name))
    with serving(app) as client:
        assert client.retrieve(n=1).json()["item_ids"] == [top[1]]
        assert f"{name} {problem}" in client.health()["problem"]
