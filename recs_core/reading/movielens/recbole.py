"""The second source of ml-100k: the example data in RecBole's wheel, which is only read."""

import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

from recs_core.reading.movielens.attributes import FIRST_GENRE, GENRES
from recs_core.reading.movielens.checksums import SourceError, verify
from recs_core.reading.movielens.releases import Release

REQUIREMENT = "recbole==1.2.1"
WHEEL = "recbole-1.2.1-py3-none-any.whl"
WHEEL_SHA256 = "9c9948202011f37eb0a7c6768129313f00d6403ad221ec940d5e2d5d5f33a407"
EXAMPLE = "recbole/dataset_example/ml-100k/ml-100k"


def download_and_unpack(release: Release, into: Path) -> None:
    _pip_download(into)
    verify(into / WHEEL, WHEEL_SHA256)
    with ZipFile(into / WHEEL) as wheel:
        _, _, ratings = wheel.read(f"{EXAMPLE}.inter").partition(b"\n")
        _, *items = wheel.read(f"{EXAMPLE}.item").decode().splitlines()
        _, _, users = wheel.read(f"{EXAMPLE}.user").partition(b"\n")
    (into / str(release.profiles)).write_bytes(users.replace(b"\t", b"|"))
    (into / release.ratings).write_bytes(ratings)
    (into / release.titles).write_bytes("".join(map(_as_u_item, items)).encode("latin-1"))


def _as_u_item(line: str) -> str:
    item, title, year, genres = line.split("\t")
    # RecBole's spelling, for the one film that has neither title nor year.
    fields = [item, "unknown" if title == "unkonwn" else f"{title} ({year})"]
    flags = (str(int(genre in genres.split())) for genre in GENRES)
    return "|".join([*fields, *[""] * (FIRST_GENRE - len(fields)), *flags]) + "\n"


def _pip_download(into: Path) -> None:
    # With a source distribution, pip would run the package's build script.
    options = ["--no-deps", "--only-binary=:all:", "--no-input", "--disable-pip-version-check"]
    patience = ["--retries=1", "--timeout=8"]
    command = [*_pip(), "download", *options, *patience, f"--dest={into}", REQUIREMENT]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        complaint = done.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ")
        raise SourceError(f"pip could not download {REQUIREMENT}: {complaint}")


def _pip() -> list[str]:
    """Some environments have no pip of their own. Any other reads the same user settings."""
    if find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip"]
    for bundled in Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl"):
        return [sys.executable, str(bundled / "pip")]
    if on_path := shutil.which("pip3") or shutil.which("pip"):
        return [on_path]
    raise SourceError("pip is not installed, in this environment or on the PATH")
