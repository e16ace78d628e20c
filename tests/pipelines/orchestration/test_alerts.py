"""Alerts, sent to a webhook on loopback."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

from pipelines.orchestration import alerts
from pipelines.settings import Benchmark
from recs_core.errors import InputError
from warehouse.storage.folder import Folder


@pytest.fixture
def hook(monkeypatch):
    """It answers with its `statuses` in turn, and then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(status := server.statuses.pop(0) if server.statuses else 200)
            self.send_header("Location", "/moved")
            self.end_headers()
            server.accepted += [(self.path, body)] * (status == 200)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/SECRET"
        server.statuses, server.accepted = [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def folder(tmp_path):
    alerts.queue(folder := Folder(tmp_path), "failure", "1", ["Bad cell <!channel> @everyone"])
    return folder


def retry(folder, url):
    for waiting in folder.alerts.iterdir():
        os.utime(waiting, (0, 0))  # its pause is over
    return alerts.deliver(folder, url)


def test_a_refused_alert_is_sent_again_until_it_is_accepted_once(hook, folder):
    hook.statuses = [400, 500]
    problems = [*retry(folder, hook.url), *retry(folder, hook.url)]
    assert ["answered 400" in problems[0], "answered 500" in problems[1]] == [True, True]
    assert retry(folder, hook.url) == retry(folder, hook.url) == []
    text = "Bad cell &lt;!channel&gt; @\u200beveryone"
    assert hook.accepted == [("/SECRET", {"text": text, "event": "failure", "run_id": "1"})]


def test_a_redirect_is_followed_with_the_alert(hook, folder):
    hook.statuses = [301]
    assert retry(folder, hook.url) == []
    assert [(path, body["run_id"]) for path, body in hook.accepted] == [("/moved", "1")]


def test_the_url_is_never_shown(hook, folder, caplog, empty):
    hook.statuses = [404]
    nobody = f"://127.0.0.1:{empty.free_port()}/SECRET"
    problems = [retry(folder, url) for url in (hook.url, f"http{nobody}", f"json{nobody}")]
    with pytest.raises(InputError) as refusal:
        Benchmark.parse({"nightly": {"webhook": "chat.example.com/SECRET"}})
    assert all(problems)
    assert "SECRET" not in f"{problems} {refusal.value} {caplog.text}"


@pytest.mark.parametrize(
    ("url", "key"),
    [
        (f"https://discord.com/api/webhooks/{'1' * 18}/{'a' * 64}", "content"),
        ("https://chat.googleapis.com/v1/spaces/AAA/messages?key=k&token=t", "text"),
        (
            "https://prod-1.westus.logic.azure.com:443/workflows/abc/triggers/manual/paths/invoke"
            "?api-version=2016-06-01&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=secret",
            "attachments",
        ),
    ],
    ids=["Discord", "Google Chat", "Teams"],
)
def test_chat_services_get_the_payload_that_they_need(hook, folder, monkeypatch, url, key):
    send = requests.Session.send

    def to_loopback(session, request, **options):
        request.url = hook.url
        return send(session, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.Session, "send", to_loopback)
    assert retry(folder, url) == []
    ((_, body),) = hook.accepted
    assert "Bad cell" in str(body[key]) and "run_id" not in body
    assert "<!channel>" not in str(body) and "@everyone" not in str(body)
