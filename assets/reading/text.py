"""Bytes in any usual encoding, as UTF-8 with plain line ends."""

import codecs

from recs_core.errors import InputError
from recs_core.logs.settings import IN_SETTINGS

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_ADVICE = f'Set encoding, such as "latin-1" or "shift_jis", {IN_SETTINGS}.'


def to_utf8(data: bytes, encoding: str | None, *, whole: bool = True) -> bytes:
    """The text in `data`. Unless it is the `whole` file, it may end inside a character."""
    encoding = encoding or guess_encoding(data)
    if not (encoding == "utf-8" and data.isascii()):
        try:
            "".encode(encoding)  # Refuses codecs that are not for text, such as hex.
            text = codecs.getincrementaldecoder(encoding)().decode(data, final=whole)
        except LookupError:
            raise InputError(f"unknown encoding {encoding!r}. {_ADVICE}") from None
        except UnicodeError as error:
            line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(f"line {line} is not {encoding} text. {_ADVICE}") from None
        # Files joined end to end have a byte-order mark at every seam.
        data = text.replace("\ufeff", "").encode()
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise InputError(
            f"line {line} holds a NUL byte, so it is not text. Remove the byte, or save the data "
            "as CSV, JSON lines, Parquet, Arrow, xlsx or a DuckDB database."
        )
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.removesuffix(b"\x1a")


def guess_encoding(data: bytes) -> str:
    """By the byte-order mark; else UTF-16, UTF-8 or Western European, by the bytes."""
    if marked := next((name for mark, name in _MARKS.items() if data.startswith(mark)), None):
        return marked
    even, odd = data[0:64:2], data[1:64:2]
    for name, high, low in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if high.count(0) > len(high) / 2 and 0 not in low:
            return name
    if data.isascii():
        return "utf-8"
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(data)
    broken = text.count("\ufffd") - data.count("\ufffd".encode())
    # UTF-8 with a few broken bytes is refused later: as Latin-1, its other ids would change.
    if 2 * broken <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    return "latin-1" if any(byte in data for byte in b"\x81\x8d\x8f\x90\x9d") else "cp1252"
