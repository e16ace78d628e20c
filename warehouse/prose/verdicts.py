"""Each retriever's one verdict and its reasons. Both are read off the decision's own record."""

from collections.abc import Sequence
from typing import Any

from recs_core.comparison.verdicts import LOSES, PAYS, UNCLEAR
from warehouse.prose.grids import MISSING, Grid, Row, from_records, share

SHIP, KEEP, PASS = "Ship it", "Keep it", "Do not ship"
DIFFERENCES = {PAYS: "a clear gain", LOSES: "a clear loss", UNCLEAR: "no clear difference"}
"""The words for one comparison, which is no verdict on a retriever."""
_STANDINGS = {
    PAYS: "clearly beats",
    LOSES: "is clearly behind",
    UNCLEAR: "does not clearly differ from",
}


def is_kept(advised: Row) -> bool:
    """Whether nothing is left to ship: it is the incumbent, or has been released since."""
    return bool(advised["retriever"] == advised["incumbent"] or advised["is_released"])


def verdict(option: Row) -> str:
    """From a row of `Advice.options`."""
    if option["retriever"] == option["advised"]:
        return KEEP if is_kept(option) else SHIP
    if option["choice"]:
        return f"See {option['choice']}"
    return PASS if option["reason"] else "Not in the running"


def reasons(option: Row) -> str:
    return f"It {option['reason']}." if option["reason"] else MISSING


def verdict_grid(options: Sequence[Row], figure: str) -> Grid:
    return from_records(
        {
            "retriever": option["retriever"],
            "verdict": verdict(option),
            figure: share(option["value"]),
            "why": reasons(option),
        }
        for option in options
    )


def against_generators(merge: Row) -> str:
    """From a row of `deltas`: how a merge stands to its members, and to the best generator."""
    member, best = merge["best_member"], merge["best_single"]
    to_best = _STANDINGS[merge["verdict_vs_best_single"]]
    if member == best:
        return f"It {to_best} its best member, {best}, which is also the best single generator."
    joint = "and" if merge["verdict"] == merge["verdict_vs_best_single"] else "but it"
    return (
        f"It {_STANDINGS[merge['verdict']]} its best member, {member}, {joint} {to_best} the best "
        f"single generator, {best}."
    )


def against_best_single(cell: Row) -> dict[str, Any]:
    """The cell, with its figures against the best generator in place of its usual ones."""
    suffix = "_vs_best_single"
    return {**cell, **{key.removesuffix(suffix): cell[key] for key in cell if key.endswith(suffix)}}
