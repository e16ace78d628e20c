"""A shop's rules for its lists, as the settings give them."""

from pydantic import Field, PositiveInt

from recs_core.settings import Settings

BLOCK, MAX_PER, NEW_ITEMS = "block", "max_per", "new_items"


class NewItems(Settings):
    slots: int = Field(default=1, ge=1, le=10)
    """Of every ten places."""
    days: float = Field(default=14, gt=0, le=36_500)


class Rules(Settings):
    block: str | None = Field(default=None, min_length=1)
    """A SQL condition on the item table, or on `id`."""
    unavailable: str | None = None
    """A file of ids. It says nothing of the past, so only an export has it."""
    max_per: dict[str, PositiveInt] = Field(default_factory=dict)
    new_items: NewItems | None = None

    @property
    def judged(self) -> "Rules | None":
        """Those that hold in the benchmark, if any do."""
        rules = Rules(block=self.block, max_per=self.max_per, new_items=self.new_items)
        return None if rules == Rules() else rules
