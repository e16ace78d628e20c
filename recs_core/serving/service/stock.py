"""The items that are unavailable, as a file or a table says now. A file cut short frees none."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import monotonic
from weakref import WeakKeyDictionary

from recs_core.progress import log
from recs_core.reading.queries.address import Address, without_password
from recs_core.retriever.fitted import Retriever
from recs_core.serving.service.watching import Watcher, stamp_of

_QUERY_SECONDS = 2
_WHOLE, _EMPTY = "ends with its last line", "is empty"


class Stock:
    def __init__(self, source: str) -> None:
        self.problem: str | None = None
        self.watcher = Watcher(self._refresh)
        self._address = Address.of(without_password(source))
        self._path = Path(self._address.path).absolute()
        self._ids: list[str] | None = None
        """Until the file has been read, each export goes by its own copy."""
        self._good: list[str] = []
        self._usual_ending: str | None = None
        self._retrievers = WeakKeyDictionary[Retriever, object]()
        """Each with the ids that it was last given."""
        self._seen = self._stamp()
        self._read_at: object = None
        self._process = os.getpid()
        self._refresh()

    def apply_to(self, retriever: Retriever) -> None:
        """Now, and whenever the file changes."""
        if (ids := self._ids) is not None:
            retriever.set_unavailable(ids)
        self._retrievers[retriever] = ids

    def _refresh(self) -> None:
        """A file is read once it has stayed as it is since the last look."""
        before, self._seen = self._seen, self._stamp()
        if before == self._seen != self._read_at:
            self._read_file()
        for reference in self._retrievers.keyrefs():
            if (retriever := reference()) and self._retrievers[retriever] is not self._ids:
                self.apply_to(retriever)

    def _stamp(self) -> object:
        """A query shows no sign of a change, so it is simply run again."""
        return monotonic() // _QUERY_SECONDS if self._address.needs_sql else stamp_of(self._path)

    def _read_file(self) -> None:
        try:
            ending = _WHOLE if self._address.needs_sql else _ending(self._path.read_bytes())
            ids = self._read_ids()
        except Exception as error:  # whatever it is, the last good list must stay
            self._refuse(f"cannot be read ({error})")
        else:
            if self._address.needs_sql or self._stamp() == self._seen:
                self._take(ids, ending)
        self._read_at = self._seen

    def _take(self, ids: list[str], ending: str) -> None:
        if ending == _EMPTY:
            self._refuse(f"{ending}, as if half-written")
        elif ending == _WHOLE or self._usual_ending in (None, ending):
            if self._ids is None or set(ids) != set(self._ids):
                self._ids = ids
            self._good = ids
            self._usual_ending, self.problem = ending, None
        else:
            self._ids = list(dict.fromkeys([*self._good, *ids]))
            self._refuse(f"{ending}, as if half-written")

    def _refuse(self, why: str) -> None:
        problem = f"{self._path.name} {why}, so what was unavailable stays so."
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem

    def _read_ids(self) -> list[str]:
        from recs_core.reading.files.items import read_stock_list

        if os.getpid() == self._process:
            return read_stock_list(str(self._address))
        # Polars would wait for its thread pool, which a forked worker lacks.
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            return fresh.submit(read_stock_list, str(self._address)).result()


def _ending(content: bytes) -> str:
    """In UTF-16, a line break ends with a zero."""
    if content.rstrip(b"\0").endswith((b"\n", b"\r")):
        return _WHOLE
    return "ends in mid-line" if content else _EMPTY
