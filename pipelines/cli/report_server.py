"""The report on a loopback port, so that the UI can link to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from warehouse.report import FILES
from warehouse.report.page import render
from warehouse.storage.folder import Folder


@contextmanager
def serving_report(folder: Folder, host: str, port: int) -> Iterator[str]:
    """Yields its address, on any free port if this one is taken. It serves no other file."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.headers.get("Host", "").partition(":")[0] not in (host, "localhost"):
                return self.send_error(HTTPStatus.MISDIRECTED_REQUEST)
            try:
                page = (folder.root / FILES["html"]).read_bytes()
            except FileNotFoundError:
                page = render([], "html").encode()
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(page)

        def log_message(self, format: str, *_: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except (OSError, OverflowError):
        server = ThreadingHTTPServer((host, 0), Handler)
    with server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{host}:{server.server_port}/"
        server.shutdown()
