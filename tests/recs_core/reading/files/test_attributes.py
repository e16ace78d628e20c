import json

import polars as pl
import pytest

from recs_core.reading.files import read_attributes


@pytest.fixture
def read(tmp_path):
    def rows(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return read_attributes(str(tmp_path / name)).to_dicts()

    return rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_json_object_is_keyed_by_id(read, encoding):
    lists = json.dumps({"007": [1, 2], "8": [3]}, indent=1)
    assert read("a.json", lists, encoding) == [
        {"id": "007", "attributes": ["1", "2"]},
        {"id": "8", "attributes": ["3"]},
    ]
    objects = json.dumps({"a": {"size": {"cm": 3}}, "b": {"brand": "Zoë"}}, ensure_ascii=False)
    assert read("b.json", objects, encoding) == [
        {"id": "a", "size.cm": "3", "brand": None},
        {"id": "b", "size.cm": None, "brand": "Zoë"},
    ]


def test_one_json_record_is_not_keyed_by_id(read):
    assert read("a.jsonl", '{"item_id": "a", "brand": "x"}') == [{"item_id": "a", "brand": "x"}]


def test_a_header_is_found_above_words_alone(read):
    assert read("a.csv", "id,colour\nmug,red\nhat,blue\n") == [
        {"id": "mug", "colour": "red"},
        {"id": "hat", "colour": "blue"},
    ]


def test_the_files_of_movielens_get_their_column_names(read):
    flags = "|".join("0100010" + "0" * 12)
    assert read("u.item", f"1|A film (2031)|01-Jan-2031||url|{flags}\n2|No year||||{flags}\n")[
        0
    ] == {
        "id": "1",
        "title": "A film (2031)",
        "genres": ["Action", "Comedy"],
        "year": "2031",
    }
    assert read("users.dat", "1::F::25::10::00000\n2::M::35::3::00001\n")[1] == {
        "id": "2",
        "gender": "M",
        "age": "35",
        "occupation_code": "3",
    }


def test_every_source_of_ml_100k_has_genres_and_profiles(ml_100k):
    films, users = (read_attributes(str(ml_100k.with_name(name))) for name in ("u.item", "u.user"))
    assert (len(films), len(users), users["occupation"].n_unique()) == (1682, 943, 21)
    assert films.select(pl.col("genres").list.contains("Western").sum()).item() == 27


def test_a_short_table_in_two_scripts_stays_utf_8(tmp_path):
    titles = ["焊臣痪帆焊臣痪帆焊臣", "Lamp, red", "Zoë's hose", "Big saw"]
    pl.DataFrame({"item_id": range(4), "title": titles}).write_csv(tmp_path / "items.csv")
    assert read_attributes(str(tmp_path / "items.csv"))["title"].to_list() == titles


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '{"items": [{"sku": "a", "colour": "red"}, {"sku": "b", "colour": "blue"}]}'),
        ("a.json", '{"sku": {"0": "a", "1": "b"}, "colour": {"0": "red", "1": "blue"}}'),
        ("a.csv", "ware,colour\na,red\nb,blue\n"),
    ],
)
def test_other_shapes_of_a_table(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_attributes(str(tmp_path / name), "ware").rows() == [("a", "red"), ("b", "blue")]
