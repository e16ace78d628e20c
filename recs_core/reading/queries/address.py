"""The address of a table or a query. It never holds a password, so it may be stored and shown."""

import os
import re
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from recs_core.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy import URL

PASSWORD = "RECS_BENCH_DB_PASSWORD"
_DIALECTS = ("postgres", "postgresql", "sqlite", "mysql", "mariadb", "mssql", "oracle")
_SECRET_KEY = re.compile("(?i)password|passwd|pwd|secret|token|odbc_connect")
_HAS_SECRET = re.compile(r"(?i)://[^/]*:[^/]*@|[?&;]\w*(password|pwd|secret|token)=")
_SQLITE_FILE = b"SQLite format 3\0"

_in_full: dict[str, "URL"] = {}
"""The addresses that this process was given with a secret. Nothing else holds one."""


class Address(NamedTuple):
    """As text, it is the `path`, followed by any `#table=NAME` or `#query=SQL`."""

    path: str
    table: str | None = None
    query: str | None = None

    @classmethod
    def of(cls, text: str) -> Self:
        path, *rest = re.split("#(table|query)=", text, maxsplit=1)
        return cls(path, **dict([rest]) if rest else {})

    def __str__(self) -> str:
        if self.query:
            return f"{self.path}#query={self.query}"
        return f"{self.path}#table={self.table}" if self.table else self.path

    @property
    def database(self) -> str | None:
        """As a URL, if it is in one."""
        if is_database(self.path):
            return self.path
        if os.path.isfile(self.path):  # noqa: PTH113 (a path that is too long is no error here)
            with Path(self.path).open("rb") as file:
                if file.read(len(_SQLITE_FILE)) == _SQLITE_FILE:
                    return f"sqlite:///{self.path}"
        return None

    @property
    def needs_sql(self) -> bool:
        return bool(self.query or self.database)


def is_plain_path(text: str) -> bool:
    """Whether it names files, which are read as they are."""
    address = Address.of(text)
    return not (address.table or address.needs_sql)


def is_database(path: str) -> bool:
    scheme, is_url, _ = path.partition("://")
    if not is_url or "+" in scheme or scheme in _dialects():
        return bool(is_url)
    return bool(_HAS_SECRET.search(path)) and not _is_file_system(scheme)


def _is_file_system(scheme: str) -> bool:
    """Any other address with a password is taken for a database's, so that none is shown."""
    from fsspec import available_protocols

    return scheme.rpartition("::")[2] in available_protocols()


@cache
def _dialects() -> set[str]:
    return {*_DIALECTS, *entry_points(group="sqlalchemy.dialects").names}


def without_password(text: str) -> str:
    """The address as it is known from here on. `url_of` gives the password back."""
    address = Address.of(text)
    if not is_database(address.path):
        return text
    url = _parsed(address.path)
    secrets = [key for key in url.query if _SECRET_KEY.search(key)]
    if url.password is None and not secrets:
        return text
    path = url._replace(password=None).difference_update_query(secrets).render_as_string()
    _in_full[path] = url
    return str(address._replace(path=path))


def url_of(database: str) -> "URL":
    url = _in_full.get(database) or _parsed(database)
    if url.password is None and url.username and os.environ.get(PASSWORD):
        return url.set(password=os.environ[PASSWORD])
    return url


def _parsed(path: str) -> "URL":
    from sqlalchemy import exc, make_url

    try:
        url = make_url(path)
        if "@" not in f"{url.host}{url.database}" or url.drivername.startswith("sqlite"):
            return url
    except (exc.ArgumentError, ValueError):
        pass
    raise InputError(
        "a database's address must be like postgresql://user:password@host/name. In a password, "
        f"write @ as %40, or leave it out and set {PASSWORD}."
    )
