"""Replacing a file in one step, so that a reader finds the old content or the new."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from uuid import uuid4

if TYPE_CHECKING:
    from upath import UPath

File = TypeVar("File", Path, "UPath")

_SCRATCH = ".partial"


@contextmanager
def replacing(path: File, durable: bool = True) -> Iterator[File]:
    """A scratch path that takes the place of `path`, whole, if the block succeeds.

    A `durable` file also survives a power cut, which costs a wait for the disk.
    """
    if isinstance(path, Path):  # an object store has no folders, and would make a bucket
        path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid4().hex[:12]}{_SCRATCH}")
    try:
        yield scratch
        if durable and isinstance(scratch, Path):
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
        if isinstance(scratch, Path):
            scratch.rename(path)
        else:  # a store's own `rename` would take a name such as `lists[3]` for a pattern
            scratch.fs.copy([scratch.path], [path.path])
    finally:
        with suppress(OSError):
            _delete(scratch)


def _delete(file: File) -> None:
    if isinstance(file, Path):
        file.unlink()
    else:
        file.fs.rm_file(file.path)


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def is_scratch(name: str) -> bool:
    return name.startswith(".") and _SCRATCH in name


def remove_leftovers(path: File) -> None:
    """Delete what killed writers of `path` left behind. No other may be at work."""
    with suppress(OSError):
        for sibling in path.parent.iterdir():
            if is_scratch(sibling.name) and sibling.name.startswith(f".{path.name}."):
                _delete(sibling)
