"""Artifacts: immutable files in any fsspec store. One exists once its manifest is written."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import Any, Self
from uuid import uuid4

import fsspec
import numpy as np
import polars as pl

from recs_core.arrays import Arrays
from recs_core.errors import InputError, check_format
from recs_core.parallel import thread_map
from warehouse.folder import require_room

FORMAT = 1
_MANIFEST = "manifest.json"
_KEY = re.compile("[0-9a-f]{20}")


def filesystem(address: str) -> tuple[Any, str]:
    """The store at an address, and the path within it."""
    if "://" not in address:
        return fsspec.filesystem("file"), Path(address).absolute().as_posix()
    try:
        store, path = fsspec.url_to_fs(address)
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot use {address} for artifacts: {error}") from None
    return store, path


@contextmanager
def _reaching(address: str) -> Iterator[tuple[Any, str]]:
    """Each store has errors of its own for a dead endpoint or no credentials. Make them one."""
    store, path = filesystem(address)
    try:
        yield store, path
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise OSError(f"cannot reach the artifact store: {error}") from error


def read_bytes(address: str) -> bytes:
    with _reaching(address) as (store, path):
        content: bytes = store.cat_file(path)
    return content


def _write(address: str, content: bytes | memoryview) -> None:
    if "://" in address:  # an object appears whole or not at all
        with _reaching(address) as (store, place):
            store.makedirs(place.rpartition("/")[0], exist_ok=True)
            store.pipe_file(place, bytes(content))
        return
    # No fsync: after a power cut the checksums tell, and the artifact is built again.
    path = Path(address)
    path.parent.mkdir(parents=True, exist_ok=True)
    require_room(path.parent, len(content))
    scratch = path.with_name(f".{uuid4().hex}.partial")
    try:
        scratch.write_bytes(content)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _stored_name(name: str, checksum: str) -> str:
    """A file's name holds its checksum, so a rebuild never changes a file that is in use."""
    path = PurePosixPath(name)
    return f"{path.stem}.{checksum[:12]}{path.suffix}"


@dataclass(frozen=True)
class Artifact:
    address: str
    checksums: Mapping[str, str] = field(hash=False)
    facts: Mapping[str, Any] = field(hash=False, compare=False)

    @classmethod
    def find(cls, address: str) -> Self | None:
        """The artifact at an address, if it and each of its files is whole."""
        with suppress(FileNotFoundError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            manifest = json.loads(read_bytes(f"{address}/{_MANIFEST}"))
            check_format(manifest["format"], FORMAT, address)
            artifact = cls(address, manifest["checksums"], manifest["facts"])
            if all(thread_map(artifact._is_whole, artifact.checksums)):
                return artifact
        return None

    def _is_whole(self, name: str) -> bool:
        store, path = filesystem(self.path(name))
        with store.open(path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.checksums[name]

    def path(self, name: str) -> str:
        return f"{self.address}/{_stored_name(name, self.checksums[name])}"

    def read(self, name: str) -> bytes:
        return read_bytes(self.path(name))

    def has_table(self, name: str) -> bool:
        return f"{name}.parquet" in self.checksums

    def table(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.read(f"{name}.parquet"))

    def arrays(self, group: str) -> Arrays:
        names = (name for name in self.checksums if name.startswith(f"{group}-"))
        return {
            name[len(group) + 1 : -len(".npy")]: np.load(BytesIO(self.read(name)))
            for name in names
            if name.endswith(".npy")
        }


@dataclass
class Draft:
    """An artifact being written. Drafts of one address may be written anywhere, then joined."""

    address: str
    checksums: dict[str, str] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)

    def put(self, name: str, content: bytes | memoryview) -> None:
        checksum = hashlib.sha256(content).hexdigest()
        _write(f"{self.address}/{_stored_name(name, checksum)}", content)
        self.checksums[name] = checksum

    def put_table(self, name: str, table: pl.DataFrame) -> None:
        table.rechunk().write_parquet(content := BytesIO())
        self.put(f"{name}.parquet", content.getbuffer())
        self.facts.setdefault(
            "columns", {column: str(kind) for column, kind in table.schema.items()}
        )

    def put_arrays(self, group: str, arrays: Arrays) -> None:
        for name, array in arrays.items():
            np.save(content := BytesIO(), array, allow_pickle=False)
            self.put(f"{group}-{name}.npy", content.getbuffer())

    def show(self, **metadata: object) -> None:
        """Figures for the asset's page in the Dagster UI."""
        self.facts.setdefault("shown", {}).update(metadata)

    def note(self, *notes: str) -> None:
        """What a reader of the results should know. It must not depend on the machine."""
        self.facts.setdefault("notes", []).extend(notes)

    def join(self, other: "Draft") -> None:
        self.checksums |= other.checksums

    def commit(self) -> Artifact:
        manifest = json.dumps({"format": FORMAT, "checksums": self.checksums, "facts": self.facts})
        _write(f"{self.address}/{_MANIFEST}", manifest.encode())
        return Artifact(self.address, self.checksums, json.loads(manifest)["facts"])


def prune(root: str, keep: Iterable[str]) -> int:
    """Delete each artifact under `root` but those at these addresses. Returns how many went."""
    store, path = filesystem(root)
    store.invalidate_cache()
    kept = {filesystem(address)[1] for address in keep}
    files = [file for file in store.find(path) if _KEY.fullmatch(PurePosixPath(file).parent.name)]
    unused = {str(PurePosixPath(file).parent) for file in files} - kept
    for file in files:
        if file.rpartition("/")[0] in unused or file.endswith(".partial"):
            store.rm_file(file)
    for folder in unused:
        with suppress(OSError):  # object stores have no folders
            store.rmdir(folder)
    return len(unused)
