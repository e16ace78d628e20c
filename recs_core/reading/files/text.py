"""Bytes as text."""

import charset_normalizer

from recs_core.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def decode(data: bytes) -> tuple[str, str]:
    """The text and its encoding, which is the likeliest of those that editors save."""
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False
    )
    # Bytes are never valid UTF-8 of several bytes a character by chance, however odd the words.
    match = next(
        (m for m in matches if m.encoding == "utf_8" and m.multi_byte_usage), matches.best()
    )
    if match is None:
        raise InputError("it is not text.")
    return str(match), match.encoding.replace("_", "-")
