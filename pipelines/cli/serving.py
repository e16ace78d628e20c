"""`recs-bench serve`."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from starlette.applications import Starlette

from recs_core.progress import log
from recs_core.serving.exports.folder import opened
from recs_core.serving.service.app import TOKEN, by_name, http_apps, read_token
from recs_core.serving.service.metrics import SHARED_FOLDER

_FOLDERS = "RECS_BENCH_SERVED"
_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_GRACE_SECONDS = 20


def serve(folders: Sequence[Path], host: str, port: int, workers: int) -> None:
    _show_log()
    for name, folder in by_name(folders).items():
        with opened(folder):  # so that a wrong folder stops the command, and not each worker
            if len(folders) > 1:
                log.info("%s is at /%s/retrieve.", folder, name)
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
        return uvicorn.run(http_apps(folders), **options)  # type: ignore[arg-type]
    with TemporaryDirectory() as counts:
        os.environ.update({_FOLDERS: json.dumps([*map(str, folders)]), SHARED_FOLDER: counts})
        uvicorn.run(f"{__name__}:worker", factory=True, **options)  # type: ignore[arg-type]


def worker() -> Starlette:
    """It takes no connection before it is warm, so no request meets a cold one among the warm."""
    _show_log()
    return http_apps([*map(Path, json.loads(os.environ[_FOLDERS]))], mmap=True, wait=True)


def _show_log() -> None:
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
