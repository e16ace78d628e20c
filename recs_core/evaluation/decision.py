"""The settings of the advice and of the gate."""

from pydantic import Field, PositiveFloat

from recs_core.settings import Settings


class Decision(Settings):
    baseline: str = "MostPopular"
    """The retriever in production."""
    margin: float = Field(default=0.02, ge=0, lt=1)
    """The share of the best recall that may be given up for a cheaper retriever."""
    min_coverage: float = Field(default=0, ge=0, le=1)
    target_recall: float = Field(default=0.5, gt=0, le=1)
    max_latency_us: PositiveFloat | None = None
    max_megabytes: PositiveFloat | None = None
