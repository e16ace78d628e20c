"""The retriever that a folder holds now. A thread loads each new version beside the old one."""

import gc
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from weakref import WeakMethod

from recs_core.progress import log
from recs_core.retriever.fitted import Retriever
from recs_core.serving.exports.folder import INDEX
from recs_core.serving.exports.format import load

_POLL_SECONDS = 0.5
_POLLS_TO_RETRY = 20
"""A damaged export is tried again, since the rest of its files may still be arriving."""

# A fork waits for any load, since it would copy the locks of Numba and of imports as they are held.
_loading = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


class LiveRetriever:
    def __init__(self, folder: Path, mmap: bool) -> None:
        self.folder, self._mmap = folder, mmap
        self.current: Retriever | None = None
        """It is warm. A request reads this once, and so is answered by one version."""
        self.problem: str | None = None
        """Why the folder's export is not the one in service."""
        self._stamp: object = None
        self._polls = 0
        self._watcher = threading.Thread()

    def watch(self) -> None:
        """Start the thread, unless it runs. A forked worker has to do so again."""
        if not self._watcher.is_alive():
            self._watcher = threading.Thread(
                target=_poll, args=[WeakMethod(self.refresh)], daemon=True
            )
            self._watcher.start()

    def refresh(self) -> None:
        stamp = _stamp(self.folder / INDEX)
        self._polls = self._polls + 1
        if stamp == self._stamp and not (self.problem and self._polls % _POLLS_TO_RETRY == 0):
            return
        try:
            with _loading:
                retriever = load(self.folder, mmap=self._mmap)
                warm_up(retriever)
        except Exception as error:  # whatever it is, the old version must go on serving
            if self.problem != (problem := str(error)):
                log.warning("The export was not loaded: %s", problem)
            self.problem = problem
        else:
            self.current, self.problem = retriever, None
            log.info("Serving %s, version %s.", retriever.name, retriever.version)
            gc.collect()
        self._stamp = stamp


def _poll(refresh: WeakMethod) -> None:  # type: ignore[type-arg]
    """For as long as anything else holds the `LiveRetriever`."""
    while method := refresh():
        method()
        del method
        time.sleep(_POLL_SECONDS)


def _stamp(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        return (status := path.stat()).st_ino, status.st_mtime_ns, status.st_size
    return ()


def warm_up(retriever: Retriever) -> None:
    """One request of each kind, which loads or compiles every kernel that it may need."""
    user = retriever.user_ids[0]
    items = retriever.train.item_ids.head(3).to_list()
    for n in retriever.plan:
        for user_id in (user, None):
            retriever.retrieve(user_id, n)
            retriever.retrieve(user_id, n, context=items)
            retriever.retrieve(user_id, n, eligible=items, now=0)
        retriever.retrieve(None, n, history=items, times=range(len(items)))
        retriever.retrieve(None, n, history=dict.fromkeys(items, 1))
