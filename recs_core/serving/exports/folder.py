"""An export's folder, and how it is replaced in one step.

Each file's name holds its checksum, and the JSON index that lists them is replaced last. So a
reader finds the old retriever or the new one, even if the writer is killed.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from typing import IO, Any, TypeAlias

from recs_core.atomic import replacing, write_whole
from recs_core.errors import InputError, check_format

FORMAT = 5
INDEX, VERSIONS, LEDGER = "retriever.json", "versions", "releases.json"
RECOMMENDATIONS = "recommendations.parquet"
_LOCK, _INCOMING = ".lock", ".partial"
_STORED = re.compile(r"[\w-]+\.[0-9a-f]{12}\.(parquet|arrow|npz|py)")
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError)

Index: TypeAlias = dict[str, Any]
Write: TypeAlias = Callable[[IO[bytes]], object]


def write_export(folder: Path, index: Index, files: Iterable[tuple[str, Write]]) -> None:
    check_destination(folder)
    folder.mkdir(parents=True, exist_ok=True)
    replace_export(folder, index, files)


def replace_export(folder: Path, index: Index, files: Iterable[tuple[str, Write]]) -> None:
    """Any other files in the folder stay."""
    from filelock import FileLock  # slow to import, and loading never needs it

    with FileLock(folder / _LOCK):
        # Besides the export that is there, a killed writer may have left files.
        names = {path.name for path in folder.iterdir()}
        earlier = names & _listed_files(folder) | set(filter(_is_ours, names))
        checksums = {name: _store(folder, name, write) for name, write in files}
        index = {"format": FORMAT} | index | {"files": checksums}  # a copy keeps its version
        write_whole(folder / INDEX, json.dumps(index, indent=1).encode())
        for name in earlier - {_stored_name(*each) for each in checksums.items()}:
            (folder / name).unlink(missing_ok=True)


def remove_unlisted(folder: Path) -> None:
    """The files that a killed writer has left."""
    from filelock import FileLock

    with FileLock(folder / _LOCK):
        listed = _listed_files(folder)
        for path in folder.iterdir():
            if _is_ours(path.name) and path.name not in listed:
                path.unlink()


def copy_export(source: Path, folder: Path) -> None:
    with opened(source) as (index, files):
        write_export(
            folder, index, [(name, partial(copyfileobj, file)) for name, file in files.items()]
        )


def is_damaged(folder: Path) -> bool:
    """An export of a later release is refused, and does not count as damaged."""
    _listed_files(folder)
    with suppress(InputError), opened(folder):
        return False
    return True


def read_index(folder: Path) -> Index | None:
    """Of the export in a folder, if it has one. Its files are not looked at."""
    with suppress(OSError, json.JSONDecodeError, UnicodeError):
        index = json.loads((folder / INDEX).read_bytes())
        return index if isinstance(index, dict) else None
    return None


def version_of(index: Index) -> str:
    """It follows from the content alone, and outlasts the erasure of users from that content."""
    if "version" in index:
        return str(index["version"])
    return hashlib.sha256(json.dumps(index, sort_keys=True).encode()).hexdigest()[:12]


@contextmanager
def opened(folder: Path) -> Iterator[tuple[Index, dict[str, IO[bytes]]]]:
    """The index and the files of one export. Kernels check no bounds, so each file is verified."""
    with ExitStack() as stack:
        with _as_damage(folder, (OSError, *_MALFORMED)):
            index, files = _open_files(folder, stack)
            for name, file in files.items():
                if _checksum(file) != index["files"][name]:
                    raise ValueError(f"{name} has changed")
        with _as_damage(folder, _MALFORMED):  # an OSError here is about the caller's own files
            yield index, files


@contextmanager
def _as_damage(folder: Path, errors: tuple[type[Exception], ...]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except errors as error:
        raise InputError(
            f"{folder} is not a whole exported retriever ({error}). Export it again."
        ) from None


def _open_files(folder: Path, stack: ExitStack) -> tuple[Index, dict[str, IO[bytes]]]:
    """An open file stays readable when a new export deletes it."""
    while True:
        with (folder / INDEX).open("rb") as opened:
            index = json.load(opened)
            try:
                names = _stored_names(index, folder).items()
                return index, {n: stack.enter_context((folder / s).open("rb")) for n, s in names}
            except FileNotFoundError:
                if os.path.samestat(os.fstat(opened.fileno()), (folder / INDEX).stat()):
                    raise  # it was lost, and not replaced by a new export


def check_destination(folder: Path) -> None:
    """Refuse a folder that holds anything but an earlier export, unless it is a release's."""
    if folder.exists():
        names = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
        ours = {_LOCK, "__pycache__", RECOMMENDATIONS, *filter(_is_ours, names)}
        if listed := _listed_files(folder):
            ours |= {INDEX, *listed}
        if names - ours and not (folder / VERSIONS / LEDGER).is_file():
            raise InputError(
                f"{folder} holds other files, such as {min(names - ours)}. Export to a new or "
                "empty folder."
            )


def _listed_files(folder: Path) -> set[str]:
    """The files of the export that is there. One from a later release is refused."""
    with suppress(KeyError, TypeError, AttributeError):
        return set(_stored_names(read_index(folder) or {}, folder).values())
    return set()


def _stored_names(index: Index, folder: Path) -> dict[str, str]:
    check_format(index["format"], FORMAT, folder)
    return {
        name: name if index["format"] == 1 else _stored_name(name, checksum)
        for name, checksum in index["files"].items()
    }


def _stored_name(name: str, checksum: str) -> str:
    return f"{Path(name).stem}.{checksum[:12]}{Path(name).suffix}"


def _store(folder: Path, name: str, write: Write) -> str:
    """Write a file under the name that holds its checksum, and return that checksum."""
    with replacing(folder / _INCOMING) as scratch, scratch.open("w+b") as file:
        write(file)
        checksum = _checksum(file)
    (folder / _INCOMING).replace(folder / _stored_name(name, checksum))
    return checksum


def _is_ours(name: str) -> bool:
    """Whether only the writer of an export would have given a file this name."""
    is_unfinished = name == _INCOMING or name.startswith((f".{_INCOMING}.", f".{INDEX}."))
    return is_unfinished or bool(_STORED.fullmatch(name))


def _checksum(file: Any) -> str:
    file.seek(0)
    checksum = hashlib.file_digest(file, "sha256").hexdigest()
    file.seek(0)
    return checksum
