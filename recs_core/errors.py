"""The one error that a user can cause, and the one that a failed check raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data or settings. The message says what is wrong, where, and what to do."""


class IntegrityError(Exception):
    """A result failed a check that every result must pass."""


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    by_lower_case = {choice.lower(): choice for choice in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    choices = ", ".join(by_lower_case.values()) or "none"
    return InputError(f"unknown {what} {name!r}.{hint} The choices are: {choices}.")


def check_format(found: int, known: int, where: object) -> None:
    """Refuse something stored by a later release, which this one might misread or damage."""
    if found > known:
        raise InputError(
            f"{where} has format version {found}, and this recs-bench knows only up to {known}. "
            "Upgrade recs-bench."
        )
