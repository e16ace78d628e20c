"""The settings of the advice and of the gate."""

from typing import Literal

from pydantic import Field, PositiveFloat

from recs_core.settings import Settings


class DecisionSettings(Settings):
    baseline: str = "MostPopular"
    """The retriever in production."""
    metric: Literal["recall", "recall_weighted"] = "recall"
    """What the advice and the gate go by."""
    margin: float = Field(default=0.02, ge=0, lt=1)
    """The share of the best recall that may be given up for a cheaper retriever."""
    min_coverage: float = Field(default=0, ge=0, le=1)
    target_recall: float = Field(default=0.5, gt=0, le=1)
    max_latency_us: PositiveFloat | None = None
    max_megabytes: PositiveFloat | None = None

    def describe_caps(self) -> str:
        caps = {"µs": self.max_latency_us, "MB": self.max_megabytes}
        return " and ".join(f"{cap:,.10g} {unit}" for unit, cap in caps.items() if cap)
