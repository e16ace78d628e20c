"""Sending one alert to a webhook. No message holds its address, which is secret."""

import logging
import re
from html import escape
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import urljoin

import requests

from recs_core.errors import InputError
from warehouse.prose.plain_text import without_mentions

if TYPE_CHECKING:
    from apprise import Apprise

_MAX_REDIRECTS = 3
_MAX_TEXT = 1900  # Discord refuses more than 2,000 characters
_NEEDS_APPRISE = re.compile(
    r"(?!https?://)|https://([\w-]+\.)*(discord(app)?\.com|chat\.googleapis\.com"
    r"|office\.com|logic\.azure\.com|powerplatform\.com)[:/]"
)


def check_address(webhook: object) -> None:
    if not (isinstance(webhook, str) and re.match(r"\w+://\S+$", webhook)):
        raise InputError("this is not a URL, such as https://chat.example.com/hooks/recs.")
    if _NEEDS_APPRISE.match(webhook) and not _service(webhook):
        raise InputError("Apprise cannot use this address, so no alert would ever come.")


def send(webhook: str, alert: dict[str, str]) -> str | None:
    """What went wrong, if anything did."""
    text = without_mentions(alert["text"])  # it may quote the user's data
    if _NEEDS_APPRISE.match(webhook):
        return _notify(webhook, text.replace("<", "\u2039").replace(">", "\u203a")[:_MAX_TEXT])
    return _post(webhook, alert | {"text": escape(text, quote=False)})


def _post(url: str, body: dict[str, str]) -> str | None:
    try:
        for _ in range(1 + _MAX_REDIRECTS):  # `requests` would follow one with an empty GET
            answer = requests.post(url, json=body, timeout=10, allow_redirects=False)
            if answer.status_code == HTTPStatus.SEE_OTHER:  # it was taken, and has a page elsewhere
                return None
            if not answer.is_redirect:
                break
            url = urljoin(url, answer.headers["Location"])
    except requests.RequestException as error:
        return f"the request failed with {type(error).__name__}"
    return None if answer.status_code < 300 else f"the webhook answered {answer.status_code}"


def _notify(url: str, text: str) -> str | None:
    return None if _service(url).notify(text) else "the service did not accept it"


def _service(url: str) -> "Apprise":
    """It is empty if Apprise cannot use the address."""
    from apprise import Apprise

    logging.getLogger("apprise").disabled = True  # it logs URLs
    service = Apprise()
    service.add(url)
    return service
