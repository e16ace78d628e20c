import bz2
import gzip
import io
import json
import lzma
import zipfile

import duckdb
import polars as pl
import pytest
import xlsxwriter

from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.reading.files import detect_roles, list_files, paths, read_log

HEADER = "user,item,rating,timestamp\n"
BODY = "1,Zoë,4.5,1000000000\n1,b,2,1000000001\n2,b,1,1000000002\n2,c,0,1000000003\n"
CSV = HEADER + BODY
ROWS = [
    ("1", "Zoë", 4.5, 1_000_000_000_000_000_000),
    ("1", "b", 2.0, 1_000_000_001_000_000_000),
    ("2", "b", 1.0, 1_000_000_002_000_000_000),
]
FRAME = pl.read_csv(CSV.encode())


def read(path, **settings):
    return read_log(str(path), LogSettings(**settings))


def assert_is_the_sample(log):
    assert (sorted(log.rows.rows()), log.rows_read, log.dropped) == (ROWS, 4, {"value <= 0": 1})


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def written(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for n, row in enumerate(rows):
                sheet.write_row(n, 0, row)
    return content.getvalue()


NESTED = [
    {
        "user": {"id": u, "seen": [{"x": 1}, [2]]},
        "item": i,
        "rating": r,
        "timestamp": t,
        "tags": [u, {"x": None}],
    }
    for u, i, r, t in FRAME.rows()
]
SAVED = {
    **{f"separator {s!r}": CSV.replace(",", s) for s in (",", ";", "\t", "|", "::", " ", ", ")},
    **{f"no header {s!r}": BODY.replace(",", s) for s in (",", ";", "\t", "|", "::", "  ")},
    **{e: CSV.encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "latin-1")},
    "title rows": "Sales, by day\nExported:,2024-01-01\n\n" + CSV,
    "padded title rows": "Sales,,,\n,,,\n" + CSV,
    "title and no header": "# my export\n" + BODY,
    "blank rows": "\n" + CSV.replace("\n", "\n\n,,,\n \n"),
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "trailing separators": HEADER + BODY.replace("\n", ",\n"),
    "trailing separators, no header": BODY.replace("\n", ",\n"),
    "quoted": FRAME.write_csv(quote_style="always"),
    "quoted and padded": FRAME.write_csv(quote_style="always").replace(",", ", "),
    "line break in a field": FRAME.with_columns(remark=pl.lit('a\n"b",c')).write_csv(),
    "stray quotes in TSV": CSV.replace(",", "\t").replace("\n", '\t"so\n'),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "another order": FRAME.reverse()[::, ::-1].write_csv(),
    "RecBole": ("user_id:token,item_id:token,rating:float,timestamp:float\n" + BODY).replace(
        ",", "\t"
    ),
    "gzip": gzip.compress(CSV.encode(), mtime=0),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zip": zipped({"data/log.csv": CSV, "README.txt": "Hello", "__MACOSX/._log.csv": "x"}),
    "Parquet": written(FRAME.write_parquet),
    "zipped Parquet": zipped({"log.parquet": written(FRAME.write_parquet)}),
    "Arrow": written(FRAME.write_ipc),
    "Arrow stream": written(FRAME.write_ipc_stream),
    "JSON lines": "\n\n".join(map(json.dumps, NESTED)),
    "JSON lines with a comment": "// Export\n" + FRAME.write_ndjson(),
    "JSON array": json.dumps(NESTED, indent=2),
    "xlsx": workbook(About=[["Hello"]], Log=[["Sales"], [], FRAME.columns, *FRAME.rows()]),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_a_log_gives_the_same_rows(save, form):
    path = save(SAVED[form])
    log = read(path)
    assert_is_the_sample(log)
    assert detect_roles(path, LogSettings()) == log.roles


def test_a_duckdb_table_is_read_and_one_of_several_must_be_named(tmp_path, save):
    path = tmp_path / "shop.duckdb"
    with duckdb.connect(path) as database:
        database.read_csv(save(CSV)).create("events")
    assert_is_the_sample(read(path))
    with duckdb.connect(path) as database:
        database.execute("CREATE TABLE other AS SELECT 1 AS x")
    with pytest.raises(InputError, match=r"events, other.*`table`"):
        read(path)
    assert_is_the_sample(read(path, table="events"))


def test_a_zip_member_is_chosen_by_name(save):
    path = save(zipped({"ml/ratings.csv": CSV, "ml/tags.csv": "a,b"}))
    assert_is_the_sample(read(path, table="ratings.csv"))


def test_rows_may_be_spread_over_files_of_different_forms(tmp_path, save):
    save(FRAME[:2].rename(str.upper)[::, ::-1].write_csv(separator=";"), "logs/a.csv")
    save(written(FRAME[2:].write_parquet), "logs/b.parquet")
    save(HEADER, "logs/c.csv")
    for name in ("readme.txt", "SOURCE.txt", ".DS_Store", "_SUCCESS"):
        save("Not data.", f"logs/{name}")
    assert [file.name for file in list_files(f"{tmp_path}/logs")] == ["a.csv", "b.parquet", "c.csv"]
    assert_is_the_sample(read(tmp_path / "logs"))
    assert_is_the_sample(read(tmp_path / "logs" / "[ab].*"))


def test_a_file_of_another_kind_in_a_folder_is_named(tmp_path, save):
    save(CSV, "a.csv")
    save("item,title\n1,Heat\n", "b.csv")
    with pytest.raises(InputError, match=r"b\.csv: its columns.*a\.csv.*glob"):
        read(tmp_path)


def test_a_fault_in_a_later_file_names_that_file_and_its_line(tmp_path, save):
    save(CSV, "a.csv")
    save(HEADER + "1,a,x,5\n", "b.csv")
    with pytest.raises(InputError, match=r"b\.csv: line 2: 'x'"):
        read(tmp_path)


def test_a_header_repeated_by_joining_files_is_not_an_event(save):
    assert read(save("user,item\n1,a\nuser,item\n2,b\n")).dropped == {"repeated header": 1}


def test_without_a_header_roles_go_by_position_and_the_log_says_so(save):
    assert read(save(BODY)).notes[0] == "no header: took user, item, value, time by position"
    assert read(save("a,b\nc,d\n")).columns == ["column 1", "column 2"]


def test_a_first_row_with_an_empty_user_is_not_a_title(save):
    assert read(save(",a\n1,b\n")).dropped == {"empty user": 1}


def test_an_unfamiliar_header_is_not_read_as_data(save):
    path = save("wer,was\nu1,i1\nu2,i2\n")
    with pytest.raises(InputError, match=r"wer, was.*--user"):
        read(path)
    assert read(path, user=1, item="was").rows_read == 2


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_parquet", "write_excel"])
def test_ids_come_back_as_typed(save, write):
    ids = ["007", "7", "NA", "null", "1e3", "9007199254740993", "Zoë", "<script>", "'); DROP"]
    log = read(save(written(getattr(pl.DataFrame({"user": ids, "item": ids}), write))))
    assert log.rows["user"].to_list() == log.rows["item"].to_list() == ids


def test_long_json_numbers_keep_their_digits(save):
    path = save('{"user": 9007199254740993, "item": 1}\n{"user": "007", "item": 1.5}\n')
    assert read(path).rows.rows() == [("9007199254740993", "1", 1.0), ("007", "1.5", 1.0)]


def test_adjacency_lists_give_a_row_for_each_item(save):
    pairs = [("0", "5", 1.0), ("0", "6", 1.0), ("0", "7", 1.0), ("1", "5", 1.0)]
    assert read(save("0 5 6 7 \n1 5\n")).rows.rows() == pairs
    assert read(save("0\t5,6,7\n1\t5\n")).rows.rows() == pairs
    assert read(save("0,5,6,7\n1,5\n"), layout="adjacency").rows.rows() == pairs


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\n" + CSV + "\n3,d,five,1\n", "line 9: 'five' in column 'rating'"),
        ('user,item,value\n1,"a\nb",1\n2,c,NaN\n', "line 4: 'NaN'"),
        (CSV + "3,d,1\n", "line 6 has 3 field"),
        (CSV + "3,d,1,1,1\n", "line 6 has 5 field"),
        ("u1\nu2,b\nu3,c\n", "line 1 has 1 field"),
        ('{"user": 1, "item": [3, 4], "time": [1, 2, 3]}', "item and time differ in length"),
        ("1,2\n" + BODY, "line 1 has 2 field"),
        ("1 2 3\n1 3 4\n2 2\n", "line 3 has 2 field"),
        ("1 2 3 4 5\n2 3 4 5 6\n", 'layout = "adjacency"'),
        ('user,item\n1,"a\n2,b\n', "line 2 has a field that opens with"),
        ("user;item;value\n1;a;1.200\n", "line 2.*decimals or thousands"),
        ("user,item,user\n1,a,2\n", "could each be the user"),
        ('{"user": 1, "item": 2}\n\n{"user": 1, "item"\n', "line 3 is not valid JSON"),
        ('{"user":1,"item":2,"value":1}\n\n{"user":1,"item":2,"value":NaN}', "line 3: 'NaN'"),
        (workbook(S=[[], ["user", "item", "value"], [], [1, 2, "x"]]), "sheet 'S', row 4: 'x'"),
        (gzip.compress(CSV.encode())[:-12], "may be damaged"),
        (written(FRAME.write_parquet)[:-9], "may be damaged"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        ("<!DOCTYPE html><p>Not found", "web page"),
        ("", "empty. A split needs"),
        ("\n\n", "empty. A split needs"),
        (HEADER, "no rows. A split needs"),
        ("x" * (5 << 20), "line 1 is over the limit of 4 MiB"),
        (CSV + "x" * (5 << 20), "line 6 is over the limit of 4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "file",
)
def test_a_fault_is_refused_with_the_file_and_the_place(save, content, message):
    with pytest.raises(InputError, match=rf"log\.csv: .*{message}"):
        read(save(content))


def test_an_archive_over_the_size_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(paths, "MAX_UNPACKED", 10)
    with pytest.raises(InputError, match="over the limit"):
        read(save(zipped({"log.csv": CSV})))


def test_a_file_longer_than_its_head_is_read_to_the_end(save):
    log = read(save(("user,item\n" + f"1,{'a' * 999}\n" * 5000 + "2,Zoë\n").encode("latin-1")))
    assert (log.rows_read, log.rows.row(-1)) == (5001, ("2", "Zoë", 1.0))
    assert "not UTF-8: read as cp1252" in log.notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_a_head_that_ends_inside_a_character_does_not_change_the_encoding(save, encoding):
    log = read(save(("user,item\n" + f"1234,{'😀' * 999}\n" * 1100).encode(encoding)))
    assert log.rows.unique().rows() == [("1234", "😀" * 999, 1.0)]


@pytest.mark.parametrize("encoding", ["utf-8", "hex", "klingon"])
def test_an_encoding_that_does_not_fit_is_refused(save, encoding):
    with pytest.raises(InputError, match=f"`encoding` '{encoding}'"):
        read(save(CSV.encode("latin-1")), encoding=encoding)


def test_file_options_override_detection(save):
    path = save("user~item\nЯ~b\n".encode("cp1251"))
    log = read(path, separator="~", encoding="cp1251", header=False)
    assert log.rows.rows() == [("user", "item", 1.0), ("Я", "b", 1.0)]


def test_a_path_without_data_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        list_files(f"{tmp_path}/*.csv")
    with pytest.raises(InputError, match="holds no data file"):
        list_files(str(tmp_path))
