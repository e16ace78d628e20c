"""`recs-bench serve`."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from starlette.applications import Starlette

from recs_core.progress import log
from recs_core.serving.exports.folder import opened
from recs_core.serving.service.app import by_name, http_app, trial_by_hand
from recs_core.serving.service.metrics import SHARED_FOLDER
from recs_core.serving.service.protocol import TOKEN, read_token
from recs_core.serving.state import open_store

_ARGUMENTS = "RECS_BENCH_SERVED"
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_GRACE_SECONDS = 20


def serve(folders: Sequence[Path], host: str, port: int, workers: int, **flags: Any) -> None:
    """The `flags` are those of `http_app`."""
    _show_log()
    for name, folder in by_name(folders).items():
        with opened(folder):  # so that a wrong folder stops the command, and not each worker
            if len(folders) > 1:
                log.info("%s is at /%s/retrieve.", folder, name)
    if flags["state"]:
        open_store(flags["state"])
    if by_hand := trial_by_hand(len(folders), flags["challenger"], flags["trial"]):
        with opened(by_hand.folder):
            if not flags["log"]:
                log.warning("Without --log, nothing can be learned from this trial.")
    if not read_token() and host not in _LOOPBACK:
        log.warning("Anyone who can reach %s gets any user's list. Set %s.", host, TOKEN)
    options = {
        "host": host,
        "port": port,
        "workers": workers,  # or else uvicorn would go by WEB_CONCURRENCY
        "access_log": False,
        "timeout_graceful_shutdown": _GRACE_SECONDS,
    }
    if workers == 1:
        return uvicorn.run(http_app(folders, **flags), **options)  # type: ignore[arg-type]
    with TemporaryDirectory() as counts:
        arguments = json.dumps({"folder": folders, **flags}, default=str)
        os.environ.update({_ARGUMENTS: arguments, SHARED_FOLDER: counts})
        uvicorn.run(f"{__name__}:worker", factory=True, **options)  # type: ignore[arg-type]


def worker() -> Starlette:
    """It takes no connection before it is warm, so no request meets a cold one among the warm."""
    _show_log()
    return http_app(**json.loads(os.environ[_ARGUMENTS]), mmap=True, wait=True)


def _show_log() -> None:
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
