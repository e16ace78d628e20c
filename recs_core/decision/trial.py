"""Whether a challenger is promoted, is withdrawn, or stays on trial."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from recs_core.comparison.verdicts import LOSES, PAYS
from recs_core.live.trials import Outcome


class Ending(NamedTuple):
    outcome: Outcome
    reason: str
    """A clause about the challenger."""


def ending(
    verdict: str, run: timedelta, allowed: timedelta, faults: Sequence[str]
) -> Ending | None:
    """The `faults` are the gate's, which a live win never overrides."""
    if verdict == LOSES:
        return Ending(Outcome.WITHDRAWN, "it lost")
    if faults:
        return Ending(Outcome.WITHDRAWN, f"it no longer passes the gate ({faults[0].rstrip('.')})")
    if verdict == PAYS:
        return Ending(Outcome.PROMOTED, "it won")
    if run >= allowed:
        return Ending(Outcome.WITHDRAWN, "`trial_days` ended without a verdict")
    return None
