"""Which column is the user, the item, the value, the time, the session or the event type."""

import re
from collections.abc import Sequence

import polars as pl

from recs_core.data.columns import find_column, normalize_header
from recs_core.data.settings import IN_SETTINGS, LogSettings
from recs_core.errors import InputError
from recs_core.reading.cleaning.nesting import parent_of
from recs_core.reading.cleaning.times import holds_times

_ID = "(id|idx|no|nr|number|code|key|uuid)?"
_WHEN = "(date|time|timestamp|datetime|ts|at|on)(utc|s|ms|us|ns)?"
_ACTION = (
    "(event|order|ordered|invoice|purchase|purchased|transaction|sale|rating|rated|click|clicked"
    "|interaction|visit|viewed|played|created|checkin|unix|unixreview)"
)

# For each role, its usual names, then names that count only in their absence.
_NAMES = {
    "user": (
        f"(user|customer|cust|reviewer|visitor|member|client|shopper|buyer){_ID}|uid",
        f"(session|account|person|player|profile|playlist){_ID}|(user|customer)name",
    ),
    "item": (
        f"(item|product|movie|article){_ID}|stock(code|id)|sku(id)?|asin|isbn|iid",
        "(lineitem|item|product|variant)sku",
        f"(artist|track|song|book|game|app|video|anime|business|venue|poi|recipe|news|content|doc"
        f"|document|film){_ID}|locationid|parentasin|(item|product)name",
    ),
    "value": (
        "(book|user)?ratings?|value|weight|quantity|qty|(play|listen)?count|plays|overall|stars",
        "score|clicks|views|label|relevance",
    ),
    "time": (f"{_ACTION}?(date|time|timestamp|datetime|ts)|{_ACTION}{_WHEN}", f"(review)?{_WHEN}"),
    "event": ("(event|action|behaviou?r|interaction)(type|name)?", "type"),
    "title": ("(item|movie|product|book)?title", "(item|movie|product|artist)?name", "description"),
    "session": (f"(session|visit|basket|cart|invoice){_ID}|(order|transaction|receipt){_ID[:-1]}",),
    "visitor": (f"(session|visit|cookie|device|anonymous){_ID}",),
    "served": (f"(served|shown|generated|made|recommended|computed|scored){_WHEN}",),
    "rank": ("rank|position",),
    "score": ("score|prediction|similarity",),
}
_NOT_AN_EVENT = (
    "release|publish|launch|birth|^dob$|signup|regist|joined|since|valid|expir|load|ingest|export"
    "|updated|modified"
)
"""Words in the name of a date that describes the user, the item or the file."""
BY_POSITION = ("user", "item", "value", "time")
HEAD_ROWS = 100


def is_known(name: str) -> bool:
    """Whether this is a usual header for any role."""
    return any(re.fullmatch("|".join(names), normalize_header(name)) for names in _NAMES.values())


def is_quantity(column: str) -> bool:
    """Whether it counts pieces, and so says nothing of how much they were liked."""
    return bool(re.search("quantity|qty|units", normalize_header(column)))


def candidates(role: str, columns: Sequence[str]) -> list[list[str]]:
    """The columns that could have this role, in groups from the likeliest down."""
    groups = [
        [column for column in columns if re.fullmatch(names, normalize_header(column))]
        for names in _NAMES[role]
    ]
    # Beside `product_id`, `product` is more likely a name.
    named = {normalize_header(column) for column in columns}
    groups = [
        [column for column in group if (normalize_header(column) + "id" in named) == is_name]
        for group in groups
        for is_name in (False, True)
    ]
    # A nested key such as `context.user_id` goes by its last part, if nothing else will do.
    if not any(groups):
        names = _NAMES[role][0]
        groups = [
            [c for c in columns if re.fullmatch(names, normalize_header(c.rpartition(".")[2]))]
        ]
    return [group for group in groups if group]


def find_roles(
    head: pl.DataFrame, settings: LogSettings, *, has_header: bool = True, spare: Sequence[str] = ()
) -> tuple[dict[str, str], list[str]]:
    """From the first rows, the column of each role that has one, and notes on the choices made.

    A `spare` column gets only a role that it is given, or that no other column can have.
    """
    columns = head.columns
    if settings.event is not None and not settings.event_weights:
        raise InputError(f"`event` needs `event_weights`, such as {{view = 1}}, {IN_SETTINGS}.")
    wanted = {role: getattr(settings, role) for role in BY_POSITION}
    wanted |= {"event": settings.event} if settings.event_weights else {}
    for role in ("value", "time"):
        if wanted[role] in ("none", "None", "NONE"):
            del wanted[role]
    roles = {role: find_column(name, columns) for role, name in wanted.items() if name is not None}
    if settings.names_session and settings.session is not None:
        roles["session"] = find_column(settings.session, columns)
    user_is_session = "user" in roles and roles["user"] == roles.get("session")
    if len(set(roles.values())) + user_is_session < len(roles):
        given = ", ".join(f"{_option(role)} is {column!r}" for role, column in roles.items())
        raise InputError(f"one column cannot have two roles: {given}.")

    def free(among: Sequence[str]) -> list[str]:
        """A list describes the event only if it lies beside a list of users or of items."""
        ids = [roles[role] for role in ("user", "item") if role in roles]
        parents = {parent_of(column) for column in ids if head[column].dtype == pl.List}
        return [
            column
            for column in among
            if column not in roles.values()
            and (head[column].dtype != pl.List or len(ids) < 2 or parent_of(column) in parents)
        ]

    notes = []
    own = [column for column in columns if column not in spare]
    for among, is_named in ((own, has_header), (spare, True)):
        missing = [role for role in wanted if role not in roles]
        if is_named:
            for role in missing:
                usable = [c for c in free(among) if role != "value" or not _is_sparse(head[c])]
                notes += _take_by_name(role, usable, roles)
        else:
            notes += _take_by_position(missing, head[own], roles)
        if "time" in wanted and "time" not in roles:
            others = (c for c in free(among) if not re.search(_NOT_AN_EVENT, normalize_header(c)))
            times = [column for column in others if holds_times(head[column], not is_named)]
            if len(times) == 1:
                roles["time"] = times[0]
                notes.append(f"took {times[0]!r} as the time: no other column holds times")

    if settings.session is None:
        roles |= _session_by_name(free(columns), head, roles, settings)
    if "session" in roles:
        roles.setdefault("user", roles["session"])

    strange = has_header and not any(map(is_known, columns))
    unused = ", ".join(column for column in columns if column not in roles.values())
    for role in (role for role in wanted if role not in roles):
        if role not in ("value", "time"):
            raise InputError(
                f"found no {role} column among: {', '.join(columns)}. "
                f"Give its name, or its position from 1, with {_option(role)}."
                + " If it is in another file or table, join the two with a `query`."
                + (f" If that row is data, set header = false {IN_SETTINGS}." if strange else "")
            )
        if unused:
            notes.append(f"found no {role} column; if it is among {unused}, pass --{role}")
    _require_sessions(roles, settings)
    return {role: roles[role] for role in [*wanted, "session"] if role in roles}, notes


def _session_by_name(
    free: Sequence[str], head: pl.DataFrame, roles: dict[str, str], settings: LogSettings
) -> dict[str, str]:
    """Even where no session is kept, it says which lines are of one order."""
    usable = [c for c in free if not (head[c].dtype.is_nested() or _is_sparse(head[c]))]
    groups = candidates("session", usable)
    if any(normalize_header(column).startswith("lineitem") for column in head.columns):
        groups += [[c] for c in usable if normalize_header(c) == "name"]  # a shop's, such as #1001
    if "user" in roles:  # a log of sessions alone has them as its users
        groups += candidates("session", [roles["user"]])
    if not groups:
        return {}
    if len(groups[0]) > 1 and ("user" not in roles or _needs_session_column(settings)):
        raise _ambiguous("session", groups[0])
    return {"session": groups[0][0]}


def _needs_session_column(settings: LogSettings) -> bool:
    return settings.keeps_sessions and not settings.session_gap


def _require_sessions(roles: dict[str, str], settings: LogSettings) -> None:
    if settings.session_gap and "time" not in roles:
        raise InputError("`session_gap` needs a time column. Name one with --time.")
    if _needs_session_column(settings) and "session" not in roles:
        raise InputError(
            "this placement or suite needs sessions, and the log has none. Name the column with "
            "the id of a visit, basket or order as `session` (or --session), or make sessions from "
            f'the times with `session_gap`, such as "30min", {IN_SETTINGS}.'
        )


def _is_sparse(cells: pl.Series) -> bool:
    while cells.dtype == pl.List:
        cells = cells.explode(empty_as_null=True)
    is_empty = cells.is_null() if cells.dtype != pl.String else cells.fill_null("") == ""
    return 2 * is_empty.sum() > len(cells)


def _take_by_position(missing: list[str], head: pl.DataFrame, roles: dict[str, str]) -> list[str]:
    """A value or a time is taken only while nothing speaks against the usual order."""
    usual = dict(zip(BY_POSITION, head.columns, strict=False))
    moved = any(usual.get(role) != column for role, column in roles.items() if column in head)
    if moved or (
        "value" not in roles and "value" in usual and holds_times(head[usual["value"]], True)
    ):
        missing = [role for role in missing if role in ("user", "item")]
    taken = {r: usual[r] for r in missing if r in usual and usual[r] not in roles.values()}
    roles |= taken
    return [f"no header: took {', '.join(taken)} by position"] if taken else []


def _take_by_name(role: str, columns: Sequence[str], roles: dict[str, str]) -> list[str]:
    best, *others = candidates(role, columns) or [[]]
    if len(best) > 1:
        raise _ambiguous(role, best)
    if best:
        roles[role] = best[0]
    return [
        f"took {best[0]!r} as the {role}, not {other!r}; {_option(role)} changes that"
        for group in others
        for other in group
        if other not in best
    ]


def _ambiguous(role: str, columns: Sequence[str]) -> InputError:
    return InputError(
        f"{' and '.join(map(repr, columns))} could each be the {role} column. "
        f"Choose one with {_option(role)}."
    )


def _option(role: str) -> str:
    return f"`{role}` {IN_SETTINGS}" if role == "event" else f"--{role}"
