"""Two lists as one, in which a hit speaks for one side, for the other, or for neither."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from recs_core.retriever.fitted import Retriever

INCUMBENT, NOBODY, CHALLENGER = -1, 0, 1


class Interleaved(NamedTuple):
    item_ids: list[str]
    teams: list[int]


def interleave(
    ruling: Retriever, incumbent: list[str], challenger: list[str], n: int, coins: bytes
) -> Interleaved:
    """Under the rules of the `ruling` retriever. It takes a coin for each of `n` rounds.

    The two items of a round are placed by a fair coin, so a visitor who goes by places alone
    prefers neither side. That no longer holds where the rules have dropped or moved one of them,
    so both are then nobody's.
    """
    if not ruling.rules_out_items:
        item_ids, teams = _draft(incumbent, challenger, coins, n)
        return Interleaved(item_ids[:n], teams[:n])
    drafted = _draft(incumbent, challenger, coins, 2 * n)
    kept = ruling.within_rules(drafted.item_ids, n)
    if len(kept) < len(incumbent):
        return Interleaved(incumbent, [NOBODY] * len(incumbent))
    in_place = set(kept) - ruling.new_item_ids
    owned = [(item, team) for item, team in zip(*drafted, strict=True) if team]
    team_of: dict[str, int] = {}
    for first, second in zip(owned[::2], owned[1::2], strict=True):
        if first[0] in in_place and second[0] in in_place:
            team_of.update([first, second])
    return Interleaved(kept, [team_of.get(item, NOBODY) for item in kept])


def _draft(
    incumbent: Iterable[str], challenger: Iterable[str], coins: Sequence[int], length: int
) -> Interleaved:
    """Each round, both sides bring their best item that is not yet shown."""
    shown: dict[str, int] = {}
    ours = (item for item in incumbent if item not in shown)
    theirs = (item for item in challenger if item not in shown)
    for number in count():
        own, other = next(ours, None), next(theirs, None)
        if len(shown) >= length or (own is None and other is None):
            break
        if own is None or other is None or own == other:
            shown[str(other if own is None else own)] = NOBODY
        elif coins[number] & 1:
            shown[own], shown[other] = INCUMBENT, CHALLENGER
        else:
            shown[other], shown[own] = CHALLENGER, INCUMBENT
    return Interleaved(list(shown), list(shown.values()))
