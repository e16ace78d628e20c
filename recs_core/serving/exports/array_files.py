"""Arrays in an .npz file and ids in an Arrow file, laid out to be mapped where they lie."""

import struct
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from recs_core.numerics.arrays import Arrays

_HEADER = struct.Struct("<26xHH")
"""Of a zip member. It ends with the lengths of the name and of the extra fields, which follow."""
_FIELD = struct.Struct("<HH")
_PADDING, _ZIP64_BYTES = 0xD935, 20


def write_arrays(arrays: Arrays, file: IO[bytes]) -> None:
    with ZipFile(file, "w") as bundle:
        for name, array in arrays.items():
            member = ZipInfo(f"{name}.npy")
            before = _HEADER.size + len(member.filename.encode()) + _FIELD.size + _ZIP64_BYTES
            gap = -(file.tell() + before) % npy.ARRAY_ALIGN
            member.extra = _FIELD.pack(_PADDING, gap) + bytes(gap)
            with bundle.open(member, "w", force_zip64=True) as out:
                npy.write_array(out, array, allow_pickle=False)


def read_arrays(file: IO[bytes], mmap: bool) -> Arrays:
    with ZipFile(file) as bundle:
        return {m.filename.removesuffix(".npy"): _read(file, m, mmap) for m in bundle.infolist()}


def _read(file: IO[bytes], member: ZipInfo, mmap: bool) -> NDArray[Any]:
    if member.compress_type != ZIP_STORED:
        raise ValueError(f"{member.filename} is compressed")
    file.seek(member.header_offset)
    start = file.seek(sum(_HEADER.unpack(file.read(_HEADER.size))), 1)
    if mmap and start % npy.ARRAY_ALIGN == 0 and npy.read_magic(file) == (1, 0):
        shape, fortran, kind = npy.read_array_header_1_0(file)
        if shape and all(shape) and not kind.hasobject:
            # Copy on write, since kernels are compiled for arrays that may be written to.
            return np.asarray(
                np.memmap(file, kind, "c", file.tell(), shape, "F" if fortran else "C")
            )
    file.seek(start)
    return npy.read_array(file, allow_pickle=False)


def write_ids(ids: pl.Series, file: IO[bytes]) -> None:
    """Through plain strings, since a view may hold on to the text of ids that were filtered out."""
    compact = ids.to_arrow(compat_level=pl.CompatLevel.oldest()).cast(pa.string_view())
    batch = pa.record_batch({"id": compact})
    with pa.ipc.new_file(file, batch.schema) as writer:
        writer.write(batch)


def read_ids(file: IO[bytes], mmap: bool) -> pl.Series:
    content = pa.py_buffer(np.memmap(file, mode="r") if mmap else file.read())
    options = pa.ipc.IpcReadOptions(use_threads=False)
    return pl.Series("id", pa.ipc.open_file(content, options=options).get_batch(0)["id"])
