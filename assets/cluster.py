"""Distributing blocks over a dask.distributed cluster. Dask does all the scheduling."""

import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pickle import PickleBuffer, loads
from typing import Any

from assets.artifacts.code import code_digest
from recs_core.errors import InputError
from recs_core.extras import require
from recs_core.numerics.parallel import Part, Result, Shared, stay_on_this_thread, using

WORKER_SECONDS = 60
"""How long a run waits for a first worker, or for one to come back."""
_WORKERS_RUN = ("recs_core.experiment.method", "assets.artifacts.values")


@contextmanager
def on_cluster(scheduler: str) -> Iterator[None]:
    """Within this block, `recs_core.numerics.parallel.distribute` uses the cluster."""
    require("distributed", "dask", "a scheduler")
    from distributed import Client, KilledWorker
    from distributed.comm import CommClosedError

    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except (OSError, ValueError, TimeoutError) as error:
        raise InputError(f"no Dask workers answer at {scheduler}: {error}") from None

    def result_of(future: Any) -> Any:
        """Dask would wait for ever for a worker to come back."""
        last_seen = time.monotonic()
        try:
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(timeout=1)
                last_seen = time.monotonic() if future.done() or client.nthreads() else last_seen
                if time.monotonic() - last_seen > WORKER_SECONDS:
                    raise ConnectionError(f"no worker has been left for {WORKER_SECONDS} s")
            return future.result()
        except (CancelledError, ConnectionError, CommClosedError, KilledWorker) as error:
            raise OSError(f"the Dask cluster at {scheduler} was lost: {error}") from None

    def distribute(
        work: Callable[[Shared, Part], Result], load: Callable[[], Shared], parts: Sequence[Part]
    ) -> Iterator[Result]:
        if not parts:
            return
        # As a task's result, the shared input moves to each worker once, and is loaded again if
        # the workers that hold it die. Scattered data would be lost with them.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(_load, load, code_digest(*_WORKERS_RUN), pure=False)
        # Only a few parts run ahead, so that results do not pile up on the workers.
        ahead = 4 * max(2, sum(client.nthreads().values()))
        futures = deque[Any]()
        for part in parts:
            futures.append(client.submit(_work, work, shared, part, pure=False))
            if len(futures) > ahead:
                yield result_of(futures.popleft())
        while futures:
            yield result_of(futures.popleft())

    with client, using(distribute):
        yield


@dataclass(frozen=True)
class _Snapshot:
    """The shared input, pickled before any work has touched it.

    Work fills caches on the input. Were Dask to pickle it for another worker at that moment, the
    transfer would fail and the run would wait for ever. Contiguous NumPy arrays are shared with
    the input, and the rest is copied.
    """

    pickled: bytes
    buffers: Sequence[Any]

    @classmethod
    def of(cls, value: object) -> "_Snapshot":
        from distributed.protocol.pickle import dumps

        buffers: list[PickleBuffer] = []
        return cls(dumps(value, buffer_callback=buffers.append), buffers)

    @cached_property
    def value(self) -> Any:
        return loads(self.pickled, buffers=self.buffers)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return _Snapshot, (self.pickled, [*map(PickleBuffer, self.buffers)])


def _load(load: Callable[[], Any], version: str) -> _Snapshot:
    if code_digest(*_WORKERS_RUN) != version:
        raise InputError(
            "a Dask worker runs other code. Install the same recs-bench, NumPy, SciPy, Numba and "
            "Polars on each."
        )
    try:
        return _Snapshot.of(load())
    except FileNotFoundError as error:
        raise InputError(
            f"a Dask worker cannot read {error.filename}. Set `artifacts` to a store or a folder "
            "that every worker can reach."
        ) from None


def _work(work: Callable[[Any, Any], Any], shared: _Snapshot, part: Any) -> Any:
    stay_on_this_thread()  # Dask already runs a task on each of the worker's threads
    return work(shared.value, part)
