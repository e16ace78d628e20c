"""Keeping users' text plain in a terminal, in Markdown and in a chat."""

import re

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
"""What moves a cursor, ends a line, or reverses the text that follows."""
_MENTION = r"@(?=\w)|#(?=\d)"
_DEFUSED = "\\g<0>\u200b"
"""A zero-width space keeps a mention or a link from being taken for one."""


def printable(text: str) -> str:
    """With control characters written as their escapes, such as `\\x1b`."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def escape_markdown(text: str) -> str:
    text = printable(re.sub(r"[\r\n]", " ", text))
    escaped = (_ENTITIES.get(c) or (f"\\{c}" if c in "\\`*_[]|~$" else c) for c in text)
    return re.sub(f"{_MENTION}|:(?=//)", _DEFUSED, "".join(escaped))


def without_mentions(text: str) -> str:
    """For a chat, which makes links of `@name`, `#12` and `[text](url)`."""
    return re.sub(rf"{_MENTION}|\](?=\()", _DEFUSED, text)
