import polars as pl
import pytest

from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.reading.cleaning import roles


def find_roles(columns, settings, **options):
    head = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
    return roles.find_roles(head, settings, **options)


@pytest.mark.parametrize(
    "columns",
    [
        ["userId", "movieId", "rating", "timestamp"],
        ["CustomerID", "StockCode", "Quantity", "InvoiceDate"],
        ["reviewerID", "asin", "overall", "unixReviewTime"],
        [" USER ID ", " Sku", "qty ", "Created At"],
        ["user_id:token", "item_id:token", "rating:float", "timestamp:float"],
        ["context.user_id", "product.id", "weight", "event_time"],
    ],
)
def test_usual_headers_give_their_roles_in_any_position(columns):
    roles, notes = find_roles(["remark", *reversed(columns)], LogSettings())
    assert not notes
    assert roles == dict(zip(["user", "item", "value", "time"], columns, strict=True))


def test_two_plausible_columns_are_refused_with_the_flag():
    with pytest.raises(InputError, match=r"'user_id' and 'customer_id'.*--user"):
        find_roles(["user_id", "customer_id", "sku"], LogSettings())


def test_a_less_likely_column_is_passed_over_with_a_note():
    roles, notes = find_roles(["session_id", "user_id", "sku"], LogSettings())
    assert roles["user"] == "user_id"
    assert "took 'user_id' as the user, not 'session_id'; --user changes that" in notes


def test_an_id_column_wins_over_its_bare_name():
    assert find_roles(["user", "product", "product_id"], LogSettings())[0]["item"] == "product_id"


def test_a_duration_is_not_taken_for_the_time():
    roles, notes = find_roles(["user", "item", "watch_time"], LogSettings())
    assert "time" not in roles
    assert "found no time column; if it is among watch_time, pass --time" in notes


@pytest.mark.parametrize("given", ["Who", "who", 2, "2"])
def test_a_column_is_given_by_name_or_position(given):
    assert find_roles(["item", "Who"], LogSettings(user=given))[0]["user"] == "Who"


def test_a_header_made_of_digits_wins_over_the_position():
    assert find_roles(["2", "item"], LogSettings(user="2"))[0]["user"] == "2"


def test_none_ignores_a_role():
    settings = LogSettings(value="none", time="none")
    roles, notes = find_roles(["user", "item", "rating", "date"], settings)
    assert (list(roles), notes) == (["user", "item"], [])


def test_a_position_given_to_one_role_is_not_guessed_for_another():
    roles, _ = find_roles(["a", "b", "c"], LogSettings(time=3), has_header=False)
    assert roles == {"user": "a", "item": "b", "time": "c"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "no user column among: shopper_ref, sku.*--user"),
        ({"user": "shoper_ref"}, "Did you mean 'shopper_ref'"),
        ({"user": 3}, "positions run from 1 to 2"),
        ({"user": 0}, "positions run from 1 to 2"),
        ({"user": 2, "item": "sku"}, "one column cannot have two roles"),
        ({"event": "sku"}, "needs `event_weights`"),
    ],
)
def test_impossible_roles_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        find_roles(["shopper_ref", "sku"], LogSettings(**given))
