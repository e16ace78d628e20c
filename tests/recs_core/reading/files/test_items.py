import pytest

from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.reading.files import read_item_ids, read_log_titles, read_titles


@pytest.mark.parametrize(
    "content",
    [
        "1|Café, Le (1990)|01-Jan-1990||0|1\n2|Up|||1|0\n".encode("latin-1"),
        "1::Café, Le (1990)::Drama|War\n2::Up::Comedy|War\n".encode("latin-1"),
        "1::Café, Le (1990)::Drama|War\n2::Up::Comedy\n",
        'movieId,title,genres\n1,"Café, Le (1990)",Drama|War\n2,Up,Comedy\n',
        "name;price;id\nCafé, Le (1990);1;1\nUp;2;2\nAgain;2;2\n;3;3\n",
    ],
)
def test_titles_are_read_from_the_usual_item_files(save, content):
    assert read_titles(save(content)).rows() == [("1", "Café, Le (1990)"), ("2", "Up")]


def test_an_item_file_without_titles_is_refused(save):
    with pytest.raises(InputError, match="no title among: sku, price, stock"):
        read_titles(save("sku,price,stock\n1,2,3\n"))


@pytest.mark.parametrize(
    "content",
    [
        "007\n7\n\n7\n",
        "item_id\n007\n7\n",
        "id\r\n007\r\n7",
        "price,sku\n1,007\n2,7\n",
        "sku,stock\n007,1\n7,1\n",
        "007,1\n7,2",
    ],
)
def test_eligible_ids_are_read_with_or_without_a_header(save, content):
    assert read_item_ids(save(content)).to_list() == ["007", "7"]


@pytest.mark.parametrize("ids", [["red hat", "blue suede shoe"], ["POST", "1", "2"], ["a", "book"]])
def test_a_word_in_a_list_of_ids_is_an_id(save, ids):
    assert read_item_ids(save("\n".join(ids))).to_list() == ids


@pytest.mark.parametrize(
    ("column", "texts", "titles"),
    [
        ("Description", ["Jam", "damaged", "Jam"], [[("a", "Jam")]]),
        ("title", ["Great", "Awful", "So-so"], []),
        ("name", ["Ann", "Ann", "Ann"], []),
    ],
)
def test_a_log_gives_titles_only_from_a_column_about_its_items(tmp_path, column, texts, titles):
    path = tmp_path / "log.csv"
    path.write_text(f"user,item,{column}\n" + "".join(f"u,a,{text}\n" for text in texts))
    assert [each.rows() for each in read_log_titles(str(path), LogSettings())] == titles
