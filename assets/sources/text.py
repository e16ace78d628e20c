"""Bytes as text."""

import charset_normalizer

from recs_core.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def decode(data: bytes) -> tuple[str, str]:
    """The text and its encoding, which is the likeliest of those that editors save."""
    match = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=1, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError("it is not text.")
    return str(match), match.encoding.replace("_", "-")
