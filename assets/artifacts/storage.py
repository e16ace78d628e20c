"""An artifact's files, in any fsspec store. They are Parquet and plain arrays, never pickles."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import Any

import fsspec
import numpy as np
import polars as pl
from numpy.lib import format as npy
from numpy.typing import NDArray

from recs_core.atomic import is_scratch, replacing
from recs_core.errors import InputError
from recs_core.numerics.large_arrays import large_bytes
from recs_core.numerics.parallel import thread_map
from warehouse.storage.folder import Folder, require_room

MISSING = (FileNotFoundError, PermissionError)
"""S3 denies access to a missing file, unless one may list the whole bucket."""
_USED_BY, _OWN = "used-by-", "its-folder"
_KEY = re.compile("[0-9a-f]{20}")


def filesystem(address: str) -> tuple[Any, str]:
    """The store at an address, and the path within it."""
    if "://" not in address:
        return fsspec.filesystem("file"), Path(address).absolute().as_posix()
    try:
        store, path = fsspec.url_to_fs(address)
    except (ImportError, ValueError) as error:
        raise InputError(f"cannot use {address}: {error}") from None
    return store, path


@contextmanager
def open_store(address: str) -> Iterator[tuple[Any, str]]:
    """Each store has errors of its own for a dead endpoint or no credentials. Make them one."""
    store, path = filesystem(address)
    try:
        yield store, path
    except (OSError, MemoryError, InputError):
        raise
    except Exception as error:
        if "://" not in address:
            raise
        raise OSError(f"cannot reach the store {address.partition(':')[0]}: {error}") from error


def read_bytes(address: str) -> bytes:
    with open_store(address) as (store, path):
        content: bytes = store.cat_file(path)
    return content


def write_bytes(address: str, *pieces: bytes | memoryview) -> None:
    if "://" in address:  # an object appears whole or not at all
        with open_store(address) as (store, place):
            if not store.async_impl:  # an object store has no folders, and would make a bucket
                store.makedirs(place.rpartition("/")[0], exist_ok=True)
            try:
                store.pipe_file(place, b"".join(pieces))
            except (FileNotFoundError, PermissionError) as error:
                raise InputError(f"cannot write {address}: {error}. Check `artifacts`.") from None
        return
    # No fsync: after a power cut the checksums tell, and the artifact is built again.
    path = Path(address)
    path.parent.mkdir(parents=True, exist_ok=True)
    require_room(path.parent, sum(map(len, pieces)))
    with replacing(path, durable=False) as scratch, scratch.open("wb") as file:
        file.writelines(pieces)


@dataclass(frozen=True)
class ArtifactFiles:
    """The files at one address. Several processes may each write some, and `join` them."""

    address: str
    checksums: dict[str, str] = field(default_factory=dict, hash=False)

    def put(self, name: str, *pieces: bytes | memoryview) -> None:
        checksum = hashlib.sha256()
        for piece in pieces:
            checksum.update(piece)
        self.checksums[name] = checksum.hexdigest()
        write_bytes(self.path(name), *pieces)

    def put_table(self, name: str, table: pl.DataFrame) -> None:
        table.rechunk().write_parquet(content := BytesIO())
        self.put(f"{name}.parquet", content.getbuffer())

    def put_array(self, name: str, array: NDArray[Any]) -> None:
        """As an .npy file, straight from the array's own memory."""
        header = npy.header_data_from_array_1_0(array)
        npy.write_array_header_2_0(start := BytesIO(), header)
        cells = array.ravel("F" if header["fortran_order"] else "C").view(np.uint8)
        self.put(f"{name}.npy", start.getvalue(), cells.data)

    def join(self, other: "ArtifactFiles") -> None:
        self.checksums.update(other.checksums)

    def path(self, name: str) -> str:
        """A file's name holds its checksum, so a rebuild never changes a file that is in use."""
        file = PurePosixPath(name)
        return f"{self.address}/{file.stem}.{self.checksums[name][:12]}{file.suffix}"

    def has_table(self, name: str) -> bool:
        return f"{name}.parquet" in self.checksums

    def table(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(read_bytes(self.path(f"{name}.parquet")))

    def array(self, name: str) -> NDArray[Any]:
        """A large one on this machine is mapped. A write to it would not reach the file."""
        address = self.path(f"{name}.npy")
        if "://" not in address and Path(address).stat().st_size >= large_bytes():
            return np.asarray(np.load(address, mmap_mode="c"))
        with open_store(address) as (store, path), store.open(path) as file:
            array: NDArray[Any] = np.load(file)
        return array

    def are_whole(self) -> bool:
        def is_whole(name: str) -> bool:
            store, path = filesystem(self.path(name))
            with suppress(*MISSING), store.open(path) as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == self.checksums[name]
            return False

        return all(thread_map(is_whole, self.checksums))


def owner_of(root: str, folder: Folder) -> str:
    """The output folder's name in a store. In its own store, that survives a move."""
    return _OWN if root == folder.artifacts.as_posix() else folder.identity()


def claim(address: str, owner: str) -> None:
    """Say that an output folder uses an artifact, so that no other prunes it."""
    write_bytes(f"{address}/{_USED_BY}{owner}", owner.encode())


def is_artifact(folder: PurePosixPath) -> bool:
    """A store may lie among the user's own files."""
    return bool(_KEY.fullmatch(folder.name))


def is_claim(name: str) -> bool:
    return name.startswith(_USED_BY)


def is_used_by(owner: str, names: Collection[str]) -> bool:
    """Of an artifact with these files. One that nobody has claimed may be anyone's."""
    return f"{_USED_BY}{owner}" in names or not any(map(is_claim, names))


def prune(root: str, keep: Iterable[str], owner: str) -> int:
    """Give up the artifacts under `root` but those at these addresses, and delete the unused.

    Returns how many went. One that no folder has claimed is from the first release, and is deleted
    only in a folder's own store.
    """
    store, path = filesystem(root)
    store.invalidate_cache()
    kept = {filesystem(address)[1] for address in keep}
    mine = f"{_USED_BY}{owner}"
    deleted = 0
    contents = defaultdict(set)
    for file in map(PurePosixPath, store.find(path)):
        if is_artifact(file.parent):
            contents[str(file.parent)].add(file.name)
    for folder, names in contents.items():
        claims = set(filter(is_claim, names))
        is_only_mine = claims == {mine} or (not claims and owner == _OWN)
        if folder in kept:
            unused = {name for name in names if is_scratch(name) and is_only_mine}
        else:
            unused = names if is_only_mine else claims & {mine}
        for name in sorted(unused, key=mine.__eq__):  # the claim last, in case of a kill
            store.rm_file(f"{folder}/{name}")
        if unused == names:
            deleted += 1
            with suppress(OSError):  # object stores have no folders
                store.rmdir(folder)
    return deleted
