"""Which files a path stands for, and their bytes once unpacked."""

import bz2
import glob
import gzip
import lzma
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import zip_longest
from pathlib import Path, PurePath
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO, Any, TypeAlias
from urllib.parse import unquote

import pyarrow as pa
from upath import UPath

from recs_core.data.settings import IN_SETTINGS
from recs_core.errors import InputError, unknown
from recs_core.reading.cleaning.nesting import literal_name

File: TypeAlias = Path | UPath

MAX_UNPACKED = 8 << 30
BLOCK_BYTES = 32 << 20
WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}

_NOT_DATA = re.compile(
    r"(readme|license|licence|source|citation|changelog)(\.txt)?|thumbs\.db|desktop\.ini"
    r"|.*\.(md|rst|pdf|html?|toml|ya?ml|py|ipynb|sh|png|jpe?g|md5|sha256|crc|wal)",
    re.IGNORECASE,
)
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_TABLE_FORMATS = {
    "a Delta Lake": "_delta_log",
    "an Iceberg": "metadata/*.metadata.json",
    "a Hudi": ".hoodie",
}
_UNPACKERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}


def is_remote(path: object) -> bool:
    return "://" in str(path)


def at_home(path: str | PurePath) -> Path:
    """With any `~` at its start spelled out."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise InputError(
            f"{path} starts in a home folder that does not exist. Write ~/ for your own, or ./~ "
            "for a name that starts with a tilde."
        ) from None


@contextmanager
def reaching(path: object) -> Iterator[None]:
    """Each store has errors of its own for a missing library, a dead endpoint or no credentials."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError | MemoryError) or not is_remote(path):
            raise
        raise InputError(f"{path}: it cannot be read: {error or type(error).__name__}") from None


def list_files(path: str) -> list[File]:
    """The data files of a file, a folder with its subfolders, or a glob, sorted."""
    if not is_remote(path):
        return _list_files(path, at_home(path))
    with reaching(path):
        (root := UPath(path)).fs.invalidate_cache()
        return _list_files(path, root)


def _list_files(path: str, root: File) -> list[File]:
    if root.is_file():
        return [root]
    found: list[File]
    if root.is_dir():
        found = [file for file in root.rglob("*") if _is_data(file.parts[len(root.parts) :])]
    else:
        found = [file for file in _matches(root) if _is_data(_matched_parts(file, root))]
    files = [file for file in found if file.is_file() and file.stat().st_size]
    if files := sorted(files, key=lambda file: tuple(file.parts)):
        _refuse_table_formats(files)
        return files
    problem = "the folder holds no data file" if root.is_dir() else "no such file or folder"
    raise InputError(f"{path}: {problem}.")


def _matches(pattern: File) -> Iterator[File]:
    if isinstance(pattern, Path):
        return map(Path, glob.glob(str(pattern), recursive=True))  # noqa: PTH207 (it is absolute)
    return (UPath(pattern.fs.unstrip_protocol(name)) for name in pattern.fs.glob(pattern.path))


def _matched_parts(file: File, pattern: File) -> list[str]:
    """The file's name, after those of its folders that the pattern does not spell out."""
    return [*(part for part in file.parts[:-1] if part not in pattern.parts), file.name]


def folder_keys(path: str, file: File) -> dict[str, str | None]:
    """The `key=value` folders between a path and one of its files, as Hive and Spark write them."""
    given = (UPath(path) if is_remote(path) else at_home(path)).parts
    below = (own for own, other in zip_longest(file.parts[:-1], given) if own and own != other)
    pairs = (folder.split("=", 1) for folder in below if "=" in folder[1:])
    return {literal_name(unquote(key)): None if v == _NO_VALUE else unquote(v) for key, v in pairs}


def _refuse_table_formats(files: Sequence[File]) -> None:
    """Their folders keep the files of rows that were deleted or rewritten."""
    for folder in {parent for file in files for parent in file.absolute().parents}:
        for name, marker in _TABLE_FORMATS.items():
            with suppress(PermissionError):  # a bucket may let one list only the log's own prefix
                if any(folder.glob(marker)):
                    raise InputError(
                        f"{folder} is {name} table, whose files also hold removed rows. Export its "
                        "current rows to Parquet, and give that."
                    )


def _is_data(relative: Sequence[str]) -> bool:
    hidden = any(part.startswith((".", "_", "~$")) for part in relative)
    return not hidden and not _NOT_DATA.fullmatch(relative[-1])


def choose(what: str, wanted: str | None, names: Sequence[str]) -> str:
    """The wanted one of a file's tables, sheets or members, or its only one."""
    if wanted is not None:
        if wanted not in names:
            raise unknown(what, wanted, names)
        return wanted
    if len(names) != 1:
        listed = f": {', '.join(names)}. Choose one with `table` {IN_SETTINGS}" if names else ""
        raise InputError(f"it holds {len(names)} {what}s with data{listed}.")
    return names[0]


def read_bytes(file: File, member: str | None, size: int | None = None) -> bytes:
    """The unpacked content of the file, or its first `size` bytes."""
    if size is None:
        return b"".join(read_lines(file, member))
    with _unpacked(file, member) as stream:
        return stream.read(size)


def read_lines(file: File, member: str | None) -> Iterator[bytes]:
    """The unpacked content of the file, in blocks of whole lines."""
    with _unpacked(file, member) as stream:
        waiting = list[bytes]()
        size = 0
        while block := stream.read(BLOCK_BYTES):
            _check_size(size := size + len(block))
            if end := block.rfind(b"\n") + 1 if len(block) == BLOCK_BYTES else 0:
                yield b"".join([*waiting, block[:end]])
                waiting = []
            waiting.append(block[end:])
        yield b"".join(waiting)


def first_bytes(file: File, size: int) -> bytes:
    with _streamed(file) as stream:
        return stream.read(size)


@contextmanager
def seekable(file: File) -> Iterator[IO[bytes]]:
    """A web server need not serve parts of a file, so its file is fetched whole."""
    with _streamed(file) as stream:
        if not _is_on_the_web(file):
            yield stream
            return
        with TemporaryFile() as copy:
            copyfileobj(stream, copy)
            copy.seek(0)
            yield copy


def _streamed(file: File) -> IO[bytes]:
    options: dict[str, Any] = {"block_size": 0} if _is_on_the_web(file) else {}
    stream: IO[bytes] = file.open("rb", **options)
    return stream


def _is_on_the_web(file: File) -> bool:
    return str(file).startswith(("http://", "https://"))


@contextmanager
def _unpacked(file: File, member: str | None) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        start = first_bytes(file, 10)
        stream = stack.enter_context(seekable(file))
        if start.startswith(b"PK\x03\x04"):
            archive = stack.enter_context(zipfile.ZipFile(stream))
            if WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
                yield stack.enter_context(_open_member(archive, member))
                return
            stream.seek(0)
        unpack = next((f for magic, f in _UNPACKERS.items() if start.startswith(magic)), None)
        yield stack.enter_context(unpack(stream)) if unpack else stream


def _open_member(archive: zipfile.ZipFile, wanted: str | None) -> IO[bytes]:
    names = [m.filename for m in archive.infolist() if m.file_size]
    names = [name for name in names if _is_data(PurePath(name).parts)]
    if wanted not in names:
        wanted = next((name for name in names if PurePath(name).name == wanted), wanted)
    member = archive.getinfo(choose("member", wanted, names))
    _check_size(member.file_size)
    try:
        return archive.open(member)
    except RuntimeError as error:  # A password, or a method that zipfile lacks.
        raise InputError(f"it cannot be unpacked ({error}). Unpack it yourself.") from None


def _check_size(size: int) -> None:
    if size > MAX_UNPACKED:
        raise InputError(
            f"it is over the limit of {MAX_UNPACKED >> 30} GiB unpacked. "
            "Convert it to Parquet, or split it into a folder of files."
        )
