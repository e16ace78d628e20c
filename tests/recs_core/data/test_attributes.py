from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

import recs_core
from recs_core import InputError, Interactions
from recs_core.data.labels import labels
from recs_core.data.settings import LogSettings
from recs_core.reading.cleaning.attribute_tables import AttributeTables
from recs_core.reading.cleaning.cleaner import clean
from recs_core.splits import TimeCut
from recs_core.splits.splitter import Splitter
from tests.inside import split_of

DAYS = [datetime(2024, 1, day) for day in range(1, 7)]
LOG = pl.DataFrame(
    {
        "user": list("uuvuvu"),
        "sku": list("abacdb"),
        "time": DAYS,
        "text": ["red mug", "blue mug", "later words", "red hat", "green hat", "later words"],
    }
)


def describe(items=None, users=None, **given):
    tables, settings = AttributeTables(items, users), LogSettings(**given)
    log = clean(LOG, tables.for_log(settings))
    described, notes = tables.describe(Interactions.from_rows(log.rows), log, settings)
    return described, [str(note) for note in notes]


def train_before(day, rows):
    return Splitter(TimeCut(date=DAYS[day - 1])).split(rows).train


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("price", ["1.5", "NA", "2"], [1.5, None, 2.0]),
        ("brand_id", [10, 7, None], ["10", "7", None]),
        ("store", ["01", "2", "3"], ["01", "2", "3"]),
        ("genres", ["Action|Comedy", None, " Drama "], [["Action", "Comedy"], [], ["Drama"]]),
        ("tags", ["['a', 'b']", "[]", '["c"]'], [["a", "b"], [], ["c"]]),
        ("tags", [[1, 2], [3, 4], None], [["1", "2"], ["3", "4"], []]),
        ("vector", ["[0.5, 1]", "[2. 0.25]", None], [[0.5, 1], [2, 0.25], [0, 0]]),
        ("vector", [[0.5, 1.0], [2.0, 0.25], None], [[0.5, 1], [2, 0.25], [0, 0]]),
        (
            "tags",
            ['["Top 10 hits", "Books, used"]', "[a b, c]", "NA"],
            [["Top 10 hits", "Books, used"], ["a b", "c"], []],
        ),
        ("sizes", ["7|7.5|8", "9|9.5", None], [["7", "7.5", "8"], ["9", "9.5"], []]),
        ("made", ["1970-01-03", "NA", "1970-01-02"], [2.0, None, 1.0]),
        ("made", ["1970-01-03", None, "1970-01-02"], [2.0, None, 1.0]),
    ],
)
def test_a_column_gets_the_kind_that_its_cells_have(name, cells, expected):
    rows, _ = describe(pl.DataFrame({"sku": list("abc"), name: cells}))
    assert rows.item_attributes[name].to_list()[:3] == expected


def test_repeated_and_unmatched_ids_are_counted():
    items = pl.DataFrame({"colour": list("rgbyk"), "SKU": list("aabyz")})
    rows, notes = describe(items)
    assert rows.item_attributes.rows() == [("a", "r"), ("b", "b"), ("c", None), ("d", None)]
    assert notes == [
        "The item table has 4 items, with colour (text).",
        "1 of its rows repeat an id. The first row of each id counts.",
        "2 of the log's 4 items are not in the item table.",
        "2 items of the item table are not in the log.",
    ]


@pytest.mark.parametrize(
    ("items", "settings", "message"),
    [
        ({"sku": ["A", "B"], "x": [1, 2]}, {}, "none of its ids, such as 'A', is in the log"),
        ({"sku": ["a"]}, {}, "at least one attribute"),
        ({"sku": ["a", "b"], "v": [[0.5], [0.5] * 9]}, {}, "from 1 to 9 numbers"),
        ({"sku": ["a"], "v": [[0.5, float("nan")]]}, {}, "not finite"),
        ({"sku": ["a"], "launch": ["soon"]}, {"available": "launch"}, "'soon' in column 'launch'"),
        ({"sku": ["a"], "launch": [DAYS[0]]}, {"available": "lunch"}, "launch"),
        ({"sku": ["a"], "x": [1]}, {"item_columns": ["txt"]}, "item_columns: .*text"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(items, settings, message):
    with pytest.raises(InputError, match=message):
        describe(pl.DataFrame(items), **settings)


def test_the_catalogue_is_the_train_items_and_then_those_available_before_the_cut():
    since = [DAYS[5], DAYS[0], DAYS[2], DAYS[3], None]
    items = pl.DataFrame({"sku": list("b0cdz"), "x": 1, "available_from": since})
    train = train_before(4, describe(items)[0])
    assert (train.item_ids.to_list(), train.new_items) == (list("ab0cz"), 3)
    assert train.item_attributes.columns == ["id", "x"]


def test_the_log_describes_an_item_only_from_its_first_row_on():
    rows, _ = describe(item_columns=["text"])
    train = train_before(4, rows)
    assert train.item_attributes.rows() == [("a", "red mug"), ("b", "blue mug")]
    assert train.attributes.from_log["id"].to_list() == ["a", "b"]


def test_numbers_of_many_values_are_labelled_by_their_fifth():
    found = labels(pl.Series("age", [*map(float, range(20)), None])).to_list()
    assert found == [[f"{n // 4 * 4} to {n // 4 * 4 + 3}"] for n in range(20)] + [[]]


def test_attributes_are_segments_and_a_list_puts_a_pair_in_several(orders, products, customers):
    results = recs_core.benchmark(
        orders,
        items=products,
        users=customers,
        segments=["tags", "Plan", "country"],
        split="time-cut",
        suite="none",
        budgets=[3],
        generators={"MostPopular": {}},
        allow_repeats=True,
    )
    retriever, found = results.retriever("MostPopular"), {}
    held = split_of(results).held_out.to_rows().with_columns(pl.col("user", "item").cast(int))
    held = held.with_columns(
        hit=pl.col("item").cast(str).is_in(retriever.retrieve(None, 3).item_ids)
    )
    for segment, rows in {
        "tags=aisle 1": held.filter(pl.col("item") % 7 == 1),
        "tags=staple": held.filter(pl.col("item") < 150),
        "plan=free": held.filter(pl.col("user") % 2 == 1, pl.col("user") > 1),
        "plan=(empty)": held.filter(pl.col("user") < 2),
        "country=France": held.filter(pl.col("user") % 3 == 0),
    }.items():
        found[segment] = results.metrics.filter(segment=segment, metric="recall")["value"].item()
        assert found[segment] == pytest.approx(
            np.mean(rows.group_by("user").agg(pl.mean("hit"))["hit"].to_numpy())
        )
    assert len(set(found.values())) == len(found)


def test_a_stray_word_among_numbers_is_named():
    items = pl.DataFrame({"sku": list("abcd"), "price": ["1", "#DIV/0!", "2.5", "3"]})
    assert "'price' in the item table is mostly numbers" in (note := describe(items)[1][-1])
    assert "'#DIV/0!'" in note


@pytest.mark.parametrize(
    ("cells", "settings"),
    [
        (["2020", "2023", "2025"], {}),
        (["NA", "2024-01-02", "9999-12-31"], {}),
        ([None, date(2024, 1, 2), date(9999, 12, 31)], {}),
        (["01/01/2024", "02/01/2024", "01/02/2024"], {"time_format": "%d/%m/%Y"}),
    ],
)
def test_availability_as_people_write_it(cells, settings):
    rows, _ = describe(pl.DataFrame({"sku": list("axy"), "available_from": cells}), **settings)
    train = train_before(4, rows)
    assert train.item_ids.tail(train.new_items).to_list() == ["x"]


def test_an_item_that_is_too_rare_does_not_come_back_as_new():
    rows, _ = describe(pl.DataFrame({"sku": list("abcx"), "colour": list("rgby")}))
    train = Splitter(TimeCut(date=DAYS[4]), allow_repeats=True, min_item_rows=2).for_serving(rows)
    assert train.item_ids.to_list() == ["a", "b", "x"]
