"""One file over HTTP, with progress, retries, and failures put into plain words."""

import sys
import time
from pathlib import Path

import pooch
import requests

from recs_core.reading.movielens.checksums import SourceError

CONNECT_SECONDS = 4.0
SILENCE_SECONDS = 15.0
RETRY_PAUSES = (0.5, 2.0)


def download(base_url: str, target: Path) -> None:
    """Write to `target` the file of the same name under `base_url`."""
    transfer = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty() and target.suffix == ".zip",
        chunk_size=1 << 16,
        timeout=(CONNECT_SECONDS, SILENCE_SECONDS),
    )
    for pause in (*RETRY_PAUSES, None):
        try:
            transfer(f"{base_url.rstrip('/')}/{target.name}", target, None)
            return
        except requests.RequestException as error:
            if pause is None or not _is_transient(error):
                raise SourceError(f"{target.name}: {_reason(error)}") from error
            time.sleep(pause)


def _is_transient(error: requests.RequestException) -> bool:
    """Pooch's own retries would also wait on a dead host, a 404 and a lapsed certificate."""
    if error.response is not None:
        return error.response.status_code >= 500
    return isinstance(error, requests.exceptions.ChunkedEncodingError)


def _reason(error: requests.RequestException) -> str:
    """Without the URL, since a mirror's may hold a password."""
    root: BaseException = error
    while cause := root.__cause__ or root.__context__:
        root = cause
    match error:
        case requests.HTTPError(response=requests.Response() as response):
            return f"the server answered {response.status_code} {response.reason}"
        case requests.exceptions.SSLError():
            return f"the TLS check failed ({getattr(root, 'verify_message', root)})"
        case requests.exceptions.ChunkedEncodingError():
            return "the transfer was cut off"
        case requests.Timeout():
            return "the server did not answer in time"
        case requests.ConnectionError():
            return f"the connection failed ({root})"
        case ValueError():
            return "the address is not a valid http:// or https:// URL"
    return f"the request failed ({type(error).__name__})"
