"""Which files a path stands for, and their bytes once unpacked."""

import bz2
import glob
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any

import pyarrow as pa

from recs_core.data.settings import IN_SETTINGS
from recs_core.errors import InputError, unknown

MAX_UNPACKED = 8 << 30
WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}

_NOT_DATA = re.compile(
    r"(readme|license|licence|source|citation|changelog)(\.txt)?|thumbs\.db|desktop\.ini"
    r"|.*\.(md|rst|pdf|html?|toml|ya?ml|py|ipynb|sh|png|jpe?g|md5|sha256|crc|wal)",
    re.IGNORECASE,
)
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


def list_files(path: str) -> list[Path]:
    """The data files of a file, a folder with its subfolders, or a glob, sorted."""
    root = Path(path).expanduser()
    if root.is_file():
        return [root]
    if root.is_dir():
        found = [file for file in root.rglob("*") if _is_data(file.relative_to(root))]
    else:
        matches = map(Path, glob.glob(str(root), recursive=True))  # noqa: PTH207 (it is absolute)
        found = [file for file in matches if _is_data(PurePath(file.name))]
    if files := sorted(file for file in found if file.is_file() and file.stat().st_size):
        _refuse_table_formats(files)
        return files
    problem = "the folder holds no data file" if root.is_dir() else "no such file or folder"
    raise InputError(f"{path}: {problem}.")


def _refuse_table_formats(files: Sequence[Path]) -> None:
    """Their folders keep the files of rows that were deleted or rewritten."""
    for folder in {parent for file in files for parent in file.absolute().parents}:
        for name, marker in _TABLE_FORMATS.items():
            if any(folder.glob(marker)):
                raise InputError(
                    f"{folder} is {name} table, whose files also hold removed rows. Export its "
                    "current rows to Parquet, and give that."
                )


def _is_data(relative: PurePath) -> bool:
    hidden = any(part.startswith((".", "_", "~$")) for part in relative.parts)
    return not hidden and not _NOT_DATA.fullmatch(relative.name)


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


def read_bytes(file: Path, member: str | None, size: int | None = None) -> bytes:
    """The unpacked content of the file, or its first `size` bytes."""
    with _unpacked(file, member) as stream:
        if size is not None:
            return stream.read(size)
        content = io.BytesIO()
        while chunk := stream.read(1 << 24):
            content.write(chunk)
            _check_size(content.tell())
        return content.getvalue()


@contextmanager
def _unpacked(file: Path, member: str | None) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        stream = stack.enter_context(file.open("rb"))
        start = stream.peek(10)
        if start.startswith(b"PK\x03\x04"):
            archive = stack.enter_context(zipfile.ZipFile(file))
            if WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
                yield stack.enter_context(_open_member(archive, member))
                return
        unpack = next((f for magic, f in _UNPACKERS.items() if start.startswith(magic)), None)
        yield stack.enter_context(unpack(stream)) if unpack else stream


def _open_member(archive: zipfile.ZipFile, wanted: str | None) -> IO[bytes]:
    names = [m.filename for m in archive.infolist() if m.file_size]
    names = [name for name in names if _is_data(PurePath(name))]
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
