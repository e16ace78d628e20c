"""Every source, against made-up archives and servers on 127.0.0.1."""

import hashlib
import io
import os
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from zipfile import ZipFile

import pytest
import trustme

from recs_core.errors import InputError
from recs_core.reading.movielens import (
    RELEASES,
    DownloadError,
    Files,
    cache,
    download,
    fetch,
    recbole,
)

RATINGS = b"9001\t1\t5\t10\n9002\t2\t3\t20\n"
TITLES = b"1|Made Up (2031)\n"


def zipped(entries: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def md5(content: bytes) -> bytes:
    return hashlib.md5(content).hexdigest().encode()


ML_1M = zipped({"ml-1m/ratings.dat": RATINGS, "ml-1m/movies.dat": TITLES, "ml-1m/README": b""})
ML_10M = zipped({"ml-10M100K/ratings.dat": RATINGS})
WHEEL = zipped(
    {
        f"{recbole.EXAMPLE}.inter": b"a header\n" + RATINGS,
        f"{recbole.EXAMPLE}.item": (
            "a header\n1\tZoë\t2031\tDrama War\n2\tunkonwn\tunkonwn\tx\n".encode()
        ),
        f"{recbole.EXAMPLE}.user": b"a header\n1\t30\tF\twriter\t00000\n",
        "recbole-1.2.1.dist-info/METADATA": b"Metadata-Version: 2.1\nName: recbole\nVersion: 1.2.1",
        "recbole-1.2.1.dist-info/WHEEL": b"Wheel-Version: 1.0\nTag: py3-none-any",
    }
)


@dataclass(frozen=True)
class Reply:
    body: bytes = b""
    status: int = 200
    cut_off: bool = False
    delay: float = 0


class Server(HTTPServer):
    """Gives the replies for a file in turn, and then repeats the last."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.replies: dict[str, list[Reply]] = {"ml-1m.zip": [Reply(ML_1M)]}
        self.asked: list[str] = []

    @property
    def url(self) -> str:
        scheme = "https" if isinstance(self.socket, ssl.SSLSocket) else "http"
        return f"{scheme}://127.0.0.1:{self.server_port}"


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        name = self.path.removeprefix("/")
        self.server.asked.append(name)
        replies = self.server.replies.get(name, [Reply(status=404)])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        time.sleep(reply.delay)
        self.send_response(reply.status)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body[:50] if reply.cut_off else reply.body)


Serve = Callable[..., Server]


@pytest.fixture
def serve() -> Iterator[Serve]:
    def start(certificate: trustme.LeafCert | None = None) -> Server:
        server = running.enter_context(Server())
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.01]).start()
        running.callback(server.shutdown)
        return server

    with ExitStack() as running:
        yield start


@pytest.fixture
def mirror(serve: Serve, monkeypatch: pytest.MonkeyPatch) -> Server:
    server = serve()
    monkeypatch.setenv("RECS_BENCH_MIRROR", f"{server.url}/")
    return server


@pytest.fixture
def data(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("RECS_BENCH_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def authority(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> trustme.CA:
    trusted = trustme.CA()
    trusted.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    return trusted


@pytest.fixture(autouse=True)
def _made_up_world(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """An empty cache, the made-up files' checksums, and a folder as pip's only index."""
    for name in list(os.environ):
        if name.startswith(("RECS_BENCH_", "PIP_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("RECS_BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", (tmp_path / "index").as_uri())
    ml_100k = replace(RELEASES["ml-100k"], ratings_sha256=sha256(RATINGS))
    monkeypatch.setitem(RELEASES, "ml-100k", ml_100k)
    monkeypatch.setitem(RELEASES, "ml-1m", replace(RELEASES["ml-1m"], archive_sha256=sha256(ML_1M)))
    monkeypatch.setattr(recbole, "WHEEL_SHA256", sha256(WHEEL))
    monkeypatch.setattr(download, "RETRY_PAUSES", (0, 0))


def put(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def get(name: str, grouplens: Server | None = None) -> Files:
    return fetch(name, print, grouplens=grouplens.url if grouplens else None)


def failure(name: str, grouplens: Server | None = None) -> str:
    """The last message, after checking that nothing entered the cache."""
    with pytest.raises(DownloadError) as raised:
        get(name, grouplens)
    assert {path.suffix for path in cache.entry(RELEASES[name]).parent.glob("*")} <= {".lock"}
    return str(raised.value)


def test_a_download_is_unpacked_and_then_comes_from_the_cache(serve: Serve) -> None:
    grouplens = serve()
    first, second = get("ml-1m", grouplens), get("ml-1m", grouplens)
    assert (first.origin, first.official) == ("GroupLens", True)
    assert first.ratings.read_bytes() == RATINGS
    assert first.titles and first.titles.read_bytes() == TITLES
    assert second == replace(first, origin="the download cache")
    assert grouplens.asked == ["ml-1m.zip"]


def test_the_mirror_comes_before_grouplens(mirror: Server, serve: Serve) -> None:
    assert get("ml-1m", serve()).origin == "RECS_BENCH_MIRROR"


def test_a_supplied_archive_comes_before_the_mirror(data: Path, mirror: Server) -> None:
    put(data / "ml-1m.zip", ML_1M)
    files = get("ml-1m")
    assert (files.origin, files.official, mirror.asked) == ("RECS_BENCH_DATA", True, [])


@pytest.mark.parametrize(
    ("reply", "reason", "requests"),
    [
        (Reply(ML_1M, cut_off=True), "the transfer was cut off", 3),
        (Reply(b"<html>Down for maintenance</html>"), "not a zip archive", 1),
        (Reply(zipped({"ml-1m/ratings.dat": b"other rows"})), "its sha256 is", 1),
        (Reply(status=404), "the server answered 404", 1),
        (Reply(status=503), "the server answered 503", 3),
    ],
    ids=["cut off", "error page", "wrong checksum", "missing", "overloaded"],
)
def test_a_bad_download_is_kept_out_of_the_cache_and_the_next_source_is_tried(
    mirror: Server, serve: Serve, reply: Reply, reason: str, requests: int
) -> None:
    mirror.replies["ml-1m.zip"] = [reply]
    assert reason in failure("ml-1m")
    assert len(mirror.asked) == requests
    assert get("ml-1m", serve()).origin == "GroupLens"


def test_a_retry_recovers_from_a_passing_fault(mirror: Server) -> None:
    mirror.replies["ml-1m.zip"] = [Reply(status=502), Reply(ML_1M, cut_off=True), Reply(ML_1M)]
    assert get("ml-1m").ratings.read_bytes() == RATINGS


def test_an_expired_certificate_is_refused_and_a_valid_one_is_accepted(
    authority: trustme.CA, serve: Serve, monkeypatch: pytest.MonkeyPatch
) -> None:
    lapsed = authority.issue_cert("127.0.0.1", not_after=datetime(2020, 1, 1, tzinfo=UTC))
    monkeypatch.setenv("RECS_BENCH_MIRROR", serve(lapsed).url)
    assert "the TLS check failed (certificate has expired)" in failure("ml-1m")
    assert get("ml-1m", serve(authority.issue_cert("127.0.0.1"))).origin == "GroupLens"


@pytest.mark.parametrize("entry", ["../out", "ml-10M100K/../../out", "..\\out", "{tmp}/out"])
def test_an_archive_with_an_entry_that_leaves_its_folder_is_refused(
    mirror: Server, tmp_path: Path, entry: str
) -> None:
    archive = zipped({"ml-10M100K/ratings.dat": RATINGS, entry.format(tmp=tmp_path): b""})
    mirror.replies = {"ml-10m.zip": [Reply(archive)], "ml-10m.zip.md5": [Reply(md5(archive))]}
    assert "leaves its folder" in failure("ml-10m")
    assert not list(tmp_path.rglob("out"))


@pytest.mark.parametrize(("listening", "reason"), [(True, "in time"), (False, "connection failed")])
def test_an_unreachable_host_is_given_up_quickly(
    monkeypatch: pytest.MonkeyPatch, listening: bool, reason: str
) -> None:
    assert download.CONNECT_SECONDS + download.SILENCE_SECONDS < 20
    monkeypatch.setattr(download, "SILENCE_SECONDS", 0.1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        monkeypatch.setenv("RECS_BENCH_MIRROR", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert reason in failure("ml-1m")


def test_the_last_message_lists_every_source_and_how_to_supply_the_file(
    data: Path, mirror: Server, serve: Serve
) -> None:
    message = failure("ml-100k", serve())
    assert f"RECS_BENCH_DATA: found neither ml-100k.zip nor ml-100k/u.data in {data}" in message
    assert "RECS_BENCH_MIRROR: ml-100k.zip: the server answered 404" in message
    assert "GroupLens: ml-100k.zip: the server answered 404" in message
    assert "the recbole wheel: pip could not download recbole==1.2.1" in message
    assert "set RECS_BENCH_DATA to that folder" in message


def test_a_mirror_that_is_no_url_is_said_to_be_so(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("RECS_BENCH_MIRROR", "my-mirror")
    assert "not a valid http:// or https:// URL" in failure("ml-1m")


@pytest.mark.parametrize("form", [b"%s  ml-10m.zip\n", b"MD5 (ml-10m.zip) = %s\n"])
def test_an_unpinned_release_passes_its_published_md5_but_is_not_official(
    mirror: Server, form: bytes
) -> None:
    mirror.replies = {"ml-10m.zip": [Reply(ML_10M)], "ml-10m.zip.md5": [Reply(form % md5(ML_10M))]}
    files = get("ml-10m")
    assert (files.ratings.read_bytes(), files.titles, files.official) == (RATINGS, None, False)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(md5(b"")), "its md5 is"),
        (Reply(b"<html>"), "no checksum"),
        (Reply(status=404), "404"),
    ],
)
def test_an_unpinned_download_needs_a_matching_md5(
    mirror: Server, reply: Reply, reason: str
) -> None:
    mirror.replies = {"ml-10m.zip": [Reply(ML_10M)], "ml-10m.zip.md5": [reply]}
    assert reason in failure("ml-10m")


@pytest.mark.parametrize(
    ("archive", "reason"),
    [(ML_10M.replace(b"9001", b"9009"), "is damaged"), (ML_1M, "holds no ml-10M100K/ratings.dat")],
    ids=["damaged", "another release"],
)
def test_a_supplied_archive_without_a_checksum_must_still_be_sound(
    data: Path, archive: bytes, reason: str
) -> None:
    put(data / "ml-10m.zip", archive)
    assert reason in failure("ml-10m")


@pytest.mark.parametrize("place", ["ml-100k/u.data", "u.data"])
def test_an_unpacked_folder_is_read_in_place(data: Path, tmp_path: Path, place: str) -> None:
    ratings = put(data / place, RATINGS)
    assert get("ml-100k") == Files(ratings, None, "RECS_BENCH_DATA", official=True)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [ratings]


def test_an_unpacked_folder_without_a_checksum_is_not_official(
    data: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    put(data / "ml-1m/ratings.dat", RATINGS)
    monkeypatch.setenv("RECS_BENCH_DATA", str(data / "ml-1m"))
    assert not get("ml-1m").official
    assert "found neither" in failure("ml-10m"), "the same file name, but another release"


def test_a_bad_archive_does_not_hide_a_good_folder_beside_it(data: Path) -> None:
    put(data / "ml-100k.zip", b"cut off")
    assert put(data / "ml-100k/u.data", RATINGS) == get("ml-100k").ratings


def test_an_altered_u_data_is_passed_over_aloud_for_the_wheel(
    data: Path, tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    put(data / "ml-100k/u.data", RATINGS.replace(b"\n", b"\r\n"))
    put(tmp_path / "index" / recbole.WHEEL, WHEEL)
    files = get("ml-100k")
    assert "passed over RECS_BENCH_DATA: u.data is altered" in capsys.readouterr().out
    assert (files.origin, files.official) == ("the recbole wheel", True)
    assert files.ratings.read_bytes() == RATINGS
    films = [line.split("|") for line in files.titles.read_text("latin-1").splitlines()]
    assert [film[:2] for film in films] == [["1", "Zoë (2031)"], ["2", "unknown"]]
    assert [film[2:].count("1") for film in films] == [2, 0]  # genres


def test_an_altered_wheel_is_refused(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(recbole, "_pip_download", lambda into: put(into / recbole.WHEEL, ML_1M))
    assert f"{recbole.WHEEL} is altered" in failure("ml-100k")


def test_an_environment_without_pip_borrows_one(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    put(tmp_path / "index" / recbole.WHEEL, WHEEL)
    monkeypatch.setattr(recbole, "find_spec", lambda _: None)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    assert get("ml-100k").origin == "the recbole wheel"


def test_a_machine_without_pip_is_told_so(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(recbole, "find_spec", lambda _: None)
    monkeypatch.setattr("sysconfig.get_path", lambda _: str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "pip is not installed" in failure("ml-100k")


@pytest.mark.parametrize("name", ["ratings.dat", "movies.dat", "receipt.json"])
@pytest.mark.parametrize("content", [None, b"", b"[1]", RATINGS.replace(b"5", b"4")])
def test_a_damaged_cache_entry_is_noticed_and_replaced(
    mirror: Server, capsys: pytest.CaptureFixture[str], name: str, content: bytes | None
) -> None:
    first = get("ml-1m")
    first.ratings.with_name(name).unlink()
    if content is not None:
        put(first.ratings.with_name(name), content)
    assert get("ml-1m") == first
    assert first.ratings.read_bytes() == RATINGS
    assert "passed over the download cache" in capsys.readouterr().out


def test_a_large_cached_file_is_hashed_again_only_once_it_was_touched(
    mirror: Server, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(cache, "ALWAYS_HASHED_BYTES", 0)
    ratings = get("ml-1m").ratings
    written = ratings.stat().st_mtime_ns
    os.utime(put(ratings, RATINGS[::-1]), ns=(written, written))
    assert get("ml-1m").origin == "the download cache"
    os.utime(ratings, ns=(0, 0))
    assert get("ml-1m").origin == "RECS_BENCH_MIRROR"


def test_what_a_killed_download_left_is_cleared_away(mirror: Server, tmp_path: Path) -> None:
    left = put(tmp_path / "cache/movielens/ml-1m.partial-x/ml-1m.zip", ML_1M[:50])
    get("ml-1m")
    assert not left.parent.exists()


def test_a_cache_that_cannot_be_written_names_its_setting(mirror: Server, tmp_path: Path) -> None:
    put(tmp_path / "cache", b"a file, not a folder")
    assert "RECS_BENCH_CACHE chooses the cache folder" in failure("ml-1m")


def run_python(code: str) -> str:
    root = Path(__file__).parents[3]
    return subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True)


def test_two_processes_share_one_download_and_a_later_one_imports_no_http_library(
    mirror: Server,
) -> None:
    mirror.replies = {
        "ml-10m.zip": [Reply(ML_10M, delay=0.3)],
        "ml-10m.zip.md5": [Reply(md5(ML_10M))],
    }
    code = "from recs_core.reading.movielens import fetch; fetch('ml-10m', print, grouplens=None)"
    with ThreadPoolExecutor() as pool:
        list(pool.map(run_python, [code, code]))
    assert mirror.asked == ["ml-10m.zip.md5", "ml-10m.zip"]
    assert run_python(f"{code}; import sys; print('requests' in sys.modules)") == "False\n"


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_gets_a_progress_bar(
    mirror: Server,
    capsys: pytest.CaptureFixture[str],
    monkeypatch: pytest.MonkeyPatch,
    terminal: bool,
) -> None:
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    get("ml-1m")
    assert ("100%" in capsys.readouterr().err) == terminal


def test_an_unknown_name_suggests_the_nearest() -> None:
    with pytest.raises(InputError, match="Did you mean 'ml-100k'"):
        get("ml100k")
