"""A log that is read a piece at a time, from folders and stores, is the log that is read whole."""

import fsspec
import polars as pl
import pytest

from recs_core import InputError
from recs_core.data.settings import LogSettings
from recs_core.reading.cleaning import cleaner as cleaning
from recs_core.reading.files import paths, read_log


def rows(path, **settings):
    log = read_log(str(path), LogSettings(**settings))
    return log.rows.rows(), log.dropped


@pytest.fixture
def in_pieces(monkeypatch):
    def start():
        monkeypatch.setattr(paths, "BLOCK_BYTES", 700)
        monkeypatch.setattr(cleaning, "CHUNK_ROWS", 50)

    return start


def lines(time=lambda n: 1_700_000_000 + n, value=lambda n: n % 4, note=lambda n: "x"):
    body = (f"u{n % 17};i{n % 23};{value(n)};{time(n)};{note(n)}\n" for n in range(400))
    return "user;item;rating;time;note\n" + "".join(body)


@pytest.mark.parametrize(
    "text",
    [
        lines(),
        lines(note=lambda n: '"two\nlines; and ""quotes"""'),
        lines(note=lambda n: "é" if n > 390 else "e").encode("cp1252"),
        lines(time=lambda n: f"{1 + n // 20:02}/03/2024"),  # the day is first, as row 240 shows
        lines(value=lambda n: "1,200" if n < 300 else "1,5"),
    ],
    ids=["plain", "quoted", "late encoding", "late day", "late decimal mark"],
)
def test_pieces_give_the_rows_of_the_whole(save, in_pieces, text):
    whole = rows(path := save(text))
    in_pieces()
    assert rows(path) == whole


def test_a_fault_in_a_late_piece_names_its_line(save, in_pieces):
    in_pieces()
    with pytest.raises(InputError, match="line 335"):
        rows(save(lines(value=lambda n: "many" if n == 333 else 1)))


def test_a_format_that_changes_between_pieces_is_refused(save, in_pieces):
    in_pieces()
    with pytest.raises(InputError, match="line"):
        rows(save(lines(time=lambda n: "13/03/2024" if n < 200 else "03/13/2024")))


def test_folder_keys_are_columns(save, tmp_path):
    for day, country in [("2024-01-01", "DE"), ("2024-01-02", "DE"), ("2024-01-02", "New%20Land")]:
        save(f"user,item\nu,{country}\n", f"log/date={day}/country={country}/part.csv")
    found, dropped = rows(tmp_path / "log", filter="country = 'New Land'")
    assert found == [("u", "New%20Land", 1.0, 1_704_153_600 * 10**9)]
    assert dropped == {"excluded by filter": 2}


@pytest.mark.parametrize("address", ["log", "log/*/*.parquet"])
def test_a_log_in_a_store(tmp_path, events, address):
    store, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    events = events.with_columns(pl.col("time").cast(pl.Datetime("ns")))
    events.write_parquet(tmp_path / "log.parquet")
    for number, part in enumerate(events.iter_slices(1000)):
        with store.open(f"{root}/log/batch={number}/part.parquet", "wb") as file:
            part.write_parquet(file)
    assert rows(f"{root}/{address}") == rows(tmp_path / "log.parquet")
    with pytest.raises(InputError, match="no such file"):
        rows(f"{root}/typo")
