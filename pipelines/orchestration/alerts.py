"""Alerts wait in the output folder until the webhook has accepted them."""

import json
import logging
import re
import time
from html import escape
from urllib.parse import urljoin

import requests

from recs_core.atomic import write_whole
from warehouse.prose.plain_text import without_mentions
from warehouse.storage.folder import Folder

_PATIENCE_SECONDS = 7 * 86_400
_MAX_REDIRECTS = 3
_MAX_TEXT = 1900  # Discord refuses more than 2,000 characters
_NEEDS_APPRISE = re.compile(
    r"(?!https?://)|https://([\w-]+\.)*(discord(app)?\.com|chat\.googleapis\.com"
    r"|office\.com|logic\.azure\.com|powerplatform\.com)[:/]"
)


def queue(folder: Folder, event: str, run_id: str, lines: list[str]) -> None:
    alert = {"text": "\n".join(lines), "event": event, "run_id": run_id}
    write_whole(folder.alerts / f"{time.time_ns()}.json", json.dumps(alert).encode())


def deliver(folder: Folder, webhook: str | None) -> list[str]:
    """Send what is waiting, and say what went wrong. That never holds the URL, which is secret."""
    problems = []
    for path in sorted(folder.alerts.glob("[!.]*.json")):
        age = time.time() - int(path.stem) / 1e9
        failed_at = path.stat().st_mtime
        if not webhook or age > _PATIENCE_SECONDS:
            path.unlink(missing_ok=True)
        elif time.time() - failed_at >= min(age / 4, 3600) - 1:  # ever longer pauses
            if problem := _send(webhook, json.loads(path.read_bytes())):
                problems.append(f"An alert was not delivered, and will be sent again: {problem}.")
                path.touch()
            else:
                path.unlink(missing_ok=True)
    return problems


def _send(webhook: str, alert: dict[str, str]) -> str | None:
    text = without_mentions(alert["text"])  # it may quote the user's data
    if _NEEDS_APPRISE.match(webhook):
        return _notify(webhook, text.replace("<", "\u2039").replace(">", "\u203a")[:_MAX_TEXT])
    return _post(webhook, alert | {"text": escape(text, quote=False)})


def _post(url: str, body: dict[str, str]) -> str | None:
    try:
        for _ in range(1 + _MAX_REDIRECTS):  # `requests` would follow one with an empty GET
            answer = requests.post(url, json=body, timeout=10, allow_redirects=False)
            if not answer.is_redirect:
                break
            url = urljoin(url, answer.headers["Location"])
    except requests.RequestException as error:
        return f"the request failed with {type(error).__name__}"
    return None if answer.status_code < 300 else f"the webhook answered {answer.status_code}"


def _notify(url: str, text: str) -> str | None:
    import apprise

    logging.getLogger("apprise").disabled = True  # it logs URLs
    service = apprise.Apprise()
    if not service.add(url):
        return "Apprise does not know this kind of `nightly.webhook`"
    return None if service.notify(text) else "the service did not accept it"
