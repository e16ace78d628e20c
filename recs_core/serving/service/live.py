"""The retriever that a folder holds now. A thread loads each new version beside the old one."""

import gc
from pathlib import Path

from recs_core.progress import log
from recs_core.retriever.events import Event
from recs_core.retriever.fitted import Retriever
from recs_core.serving.exports.folder import INDEX
from recs_core.serving.exports.format import load
from recs_core.serving.service.stock import Stock
from recs_core.serving.service.watching import Watcher, loading, stamp_of

_POLLS_TO_RETRY = 20
"""A damaged export is tried again, since the rest of its files may still be arriving."""


class LiveRetriever:
    def __init__(self, folder: Path, mmap: bool, stock: Stock | None = None) -> None:
        self.folder = folder
        self.stock = stock
        self.current: Retriever | None = None
        """It is warm. A request reads this once, and so is answered by one version."""
        self.problem: str | None = None
        """Why the folder's export is not the one in service."""
        self._mmap = mmap
        self._stamp: object = None
        self._polls = 0
        self._watcher = Watcher(self.refresh)

    def beside(self, folder: Path) -> "LiveRetriever":
        """Another folder's, served in the same way."""
        return LiveRetriever(folder, self._mmap, self.stock)

    def watch(self) -> None:
        self._watcher.start()
        if self.stock:
            self.stock.watcher.start()

    def refresh(self) -> None:
        stamp = stamp_of(self.folder / INDEX)
        self._polls = self._polls + 1
        if stamp == self._stamp and not (self.problem and self._polls % _POLLS_TO_RETRY == 0):
            return
        try:
            with loading:
                retriever = load(self.folder, mmap=self._mmap)
                warm_up(retriever)
                if self.stock:
                    self.stock.apply_to(retriever)
        except Exception as error:  # whatever it is, the old version must go on serving
            if self.problem != (problem := str(error)):
                log.warning("The export was not loaded: %s", problem)
            self.problem = problem
        else:
            self.current, self.problem = retriever, None
            log.info(
                "Serving %s, version %s, from %s.", retriever.name, retriever.version, self.folder
            )
            gc.collect()
        self._stamp = stamp


def warm_up(retriever: Retriever) -> None:
    """One request of each kind, which loads or compiles every kernel that it may need."""
    user = retriever.user_ids[0]
    items = retriever.train.item_ids.head(3).to_list()
    events = [Event(item, 2**62) for item in items]
    for n in retriever.plan:
        for user_id in (user, None):
            retriever.retrieve(user_id, n)
            retriever.retrieve(user_id, n, context=items)
            retriever.retrieve(user_id, n, eligible=items, now=0)
            retriever.retrieve(user_id, n, exclude=items, events=events)
        retriever.retrieve(None, n, history=items, times=range(len(items)))
        retriever.within_rules(items, n)
        retriever.retrieve(None, n, history=dict.fromkeys(items, 1))
