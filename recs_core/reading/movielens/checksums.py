"""Telling a true copy from an altered one."""

import hashlib
import re
from pathlib import Path


class SourceError(Exception):
    """One source has no usable copy. The message says why, and the next source is tried."""


def digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as file:
        # Builds of Python for FIPS refuse md5 without the flag.
        start = hashlib.new(algorithm, usedforsecurity=False)
        return hashlib.file_digest(file, lambda: start).hexdigest()


def verify(path: Path, expected: str | None, algorithm: str = "sha256") -> None:
    """Refuse a file that differs from its checksum, if it has one."""
    if expected and (found := digest(path, algorithm)) != expected:
        raise SourceError(
            f"{path.name} is altered or damaged: its {algorithm} is {found}, not {expected}"
        )


def read_md5(path: Path) -> str:
    """The checksum in a `.md5` file, whether GNU's `md5sum` wrote it or BSD's `md5`."""
    if found := re.search(rb"(?m)(?:^|= )([0-9a-fA-F]{32})\b", path.read_bytes()):
        return found[1].decode().lower()
    raise SourceError(f"{path.name} holds no checksum")
