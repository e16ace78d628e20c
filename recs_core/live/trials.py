"""A trial of a challenger against the incumbent, and who gets what in it."""

import hashlib
from enum import StrEnum

from pydantic import BaseModel, ConfigDict


class TrialMethod(StrEnum):
    SPLIT = "split"
    INTERLEAVE = "interleave"


class Arm(StrEnum):
    INCUMBENT = "incumbent"
    CHALLENGER = "challenger"
    INTERLEAVED = "interleaved"


class Outcome(StrEnum):
    OPEN = "open"
    PROMOTED = "promoted"
    WITHDRAWN = "withdrawn"


class Trial(BaseModel):
    model_config = ConfigDict(frozen=True)

    trial: str
    """Its id, which salts the hash of each user."""
    method: TrialMethod
    incumbent: str
    challenger: str
    share: float
    """Of the users, those who meet the challenger."""

    def arm(self, user: str) -> Arm:
        if int.from_bytes(self.lots(8, user)) >= self.share * 2**64:
            return Arm.INCUMBENT
        return Arm.CHALLENGER if self.method == TrialMethod.SPLIT else Arm.INTERLEAVED

    def lots(self, size: int, *seed: object) -> bytes:
        """Random bytes that are the same on every worker and host."""
        return hashlib.shake_128(repr((self.trial, *seed)).encode()).digest(size)


def trial_id(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:12]
