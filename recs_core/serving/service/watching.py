"""Looking twice a second for a change to a file."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from weakref import WeakMethod

_POLL_SECONDS = 0.5

loading = threading.RLock()
"""A fork waits for any load, since it would copy the locks of Numba and of imports as held."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=loading.acquire, after_in_parent=loading.release, after_in_child=loading.release
    )


class Watcher:
    """A thread that calls a method again and again, for as long as its object is held."""

    def __init__(self, method: Callable[[], None]) -> None:
        self._method = WeakMethod(method)
        self._thread = threading.Thread()

    def start(self) -> None:
        """Unless it runs. A forked worker has to do so again."""
        if not self._thread.is_alive():
            self._thread = threading.Thread(target=self._poll, daemon=True)
            self._thread.start()

    def _poll(self) -> None:
        while method := self._method():
            method()
            del method
            time.sleep(_POLL_SECONDS)


def stamp_of(path: Path) -> tuple[int, ...]:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_ctime_ns, status.st_size
    return ()
