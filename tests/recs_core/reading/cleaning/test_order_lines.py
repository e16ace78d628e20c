import polars as pl
import pytest

from recs_core.data.settings import LogSettings
from recs_core.reading.cleaning import cleaner
from recs_core.reading.cleaning.cleaner import clean


def shop(order, **first_line_only):
    """Five orders of three lines."""
    columns = {order: [f"#{line // 3}" for line in range(15)], "Lineitem sku": list("abc") * 5}
    for name, values in first_line_only.items():
        columns[name] = [cell for value in values for cell in (value, "", None)]
    return pl.DataFrame(columns)


@pytest.mark.parametrize("chunk_rows", [100, 4])
@pytest.mark.parametrize("order", ["Order ID", "Name"])
def test_what_only_the_first_line_gives_belongs_to_all_lines(order, chunk_rows, monkeypatch):
    monkeypatch.setattr(cleaner, "CHUNK_ROWS", chunk_rows)
    frame = shop(
        order,
        customer=["x", "y", None, "y", "z"],
        status=["paid", "paid", "paid", "void", "paid"],
        date=[f"2024-01-0{day}" for day in range(1, 6)],
    )
    log = clean(frame, LogSettings(filter="status = 'paid'"))
    assert log.rows["user"].to_list() == list("xxxyyyzzz")
    assert log.rows["time"].n_unique() == 3
    assert log.dropped == {"excluded by filter": 3, "empty user": 3}
    assert any("from its first line" in note for note in log.notes)


def test_a_column_that_a_later_line_has_too_is_of_the_line():
    frame = shop("order_id", customer=list("vwxyz"), coupon=list("ABCDE"))
    frame[4, "coupon"] = "F"
    assert len(clean(frame, LogSettings(filter="coupon IS NOT NULL")).rows) == 6


def test_a_value_is_not_repeated_on_every_line():
    frame = shop("order_id", customer=list("vwxyz"), total=list("12345"))
    assert clean(frame, LogSettings(value="total")).rows["value"].sum() == 15


def test_a_log_whose_sessions_are_not_used_may_have_two_kinds():
    frame = shop("order_id", customer=list("vwxyz")).with_columns(visit_id=pl.col("order_id"))
    assert clean(frame).rows.columns == ["user", "item", "value"]
