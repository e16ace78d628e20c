"""How to read and clean one log."""

from typing import Literal

from pydantic import Field

from recs_core.data.durations import Duration, TimeZone
from recs_core.data.placements import Placement
from recs_core.settings import Settings

Column = str | int | None
"""A header name, a position from 1, or None to detect it."""

Ties = Literal["item", "shuffle", "row"]

IN_SETTINGS = "under [datasets.NAME] in benchmark.toml"


class LogSettings(Settings):
    """Everything is optional: what is left out is detected, or refused where that is unsafe."""

    user: Column = Field(
        default=None, description="The user column: a header name or a position from 1."
    )
    item: Column = Field(
        default=None, description="The item column: a header name or a position from 1."
    )
    value: Column = Field(
        default=None, description='The rating or count column; "none" ignores values.'
    )
    time: Column = Field(default=None, description='The time column; "none" ignores times.')
    session: Column = Field(
        default=None, description='The column with the id of a visit, basket or order, or "none".'
    )
    session_gap: Duration | None = Field(
        default=None, description='A longer pause starts a new session, such as "30min".'
    )
    placement: Placement = Field(
        default=Placement.USER,
        description="Where the list is shown: user, session, basket or item.",
    )
    time_format: str | None = Field(
        default=None, description='A strftime format such as "%d/%m/%Y %H:%M", or s, ms, us or ns.'
    )
    timezone: TimeZone = Field(default="UTC", description="That of times without an offset.")
    ties: Ties | None = Field(
        default=None,
        description="The order of a user's equal times: by item id, shuffled, or as in the file.",
    )
    item_separator: str | None = Field(
        default=None,
        min_length=1,
        description='What parts the items of a cell that lists several, or "none".',
    )
    event: Column = Field(default=None, description="The column of event types, for event_weights.")
    event_weights: dict[str, float] = Field(
        default_factory=dict, description="A weight per event type. Other types are dropped."
    )
    filter: str | None = Field(
        default=None, description="A SQL condition that the rows to keep meet."
    )
    weight: str | None = Field(
        default=None, description='What a hit is worth, in SQL, such as "Quantity * UnitPrice".'
    )
    segments: list[str] = Field(
        default_factory=list, description="Columns by whose values recall is broken down."
    )
    item_columns: list[str] = Field(
        default_factory=list, description="The log's columns that describe an item."
    )
    available: str | None = Field(
        default=None, description="The item table's column that says from when an item exists."
    )
    binarize: bool | None = Field(default=None, description="Give every kept row the value 1.")
    returns: Literal["cancel", "ignore"] | None = Field(
        default=None, description="What a negative value does. A quantity's cancels purchases."
    )
    min_user_rows: int = Field(default=1, ge=1, description="Fit on no user with fewer train rows.")
    min_item_rows: int = Field(default=1, ge=1, description="Fit on no item with fewer train rows.")
    separator: str | None = Field(
        default=None, min_length=1, description="The text between two fields."
    )
    quoting: bool | None = Field(
        default=None, description="Whether double quotes enclose a field, or are part of its text."
    )
    encoding: str | None = Field(default=None, description='The text encoding, such as "cp1251".')
    header: bool | None = Field(
        default=None, description="Whether a row of column names comes first."
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    table: str | None = Field(
        default=None, description="The database table, xlsx sheet or zip member."
    )
    layout: Literal["rows", "adjacency"] | None = Field(
        default=None,
        description='"rows" has one event a line; "adjacency" has a user, then their items.',
    )

    @property
    def names_session(self) -> bool:
        return self.session is not None and str(self.session).lower() != "none"

    @property
    def keeps_sessions(self) -> bool:
        """If not, the rows have none, and a guest's are dropped."""
        return self.placement.has_context or self.names_session or bool(self.session_gap)

    def named_columns(self) -> list[str]:
        roles = (self.user, self.item, self.value, self.time, self.session, self.event)
        return [name for name in roles if isinstance(name, str) and name.lower() != "none"]
