"""The settings of one dataset."""

from typing import Any

from pydantic import Field

from recs_core.data.durations import Duration
from recs_core.data.rules import Rules
from recs_core.data.settings import LogSettings
from recs_core.experiment.suite import SuiteSettings, changed
from recs_core.reading.demo import Demo
from recs_core.reading.movielens import RELEASES

BUILT_IN = (*RELEASES, "demo")


class DatasetSettings(LogSettings):
    path: str | None = Field(
        default=None, description="The log: a file, folder or glob, here or in a store."
    )
    source: str | None = Field(
        default=None, description="A built-in dataset, if this one has another name."
    )
    demo: Demo | None = Field(default=None, description="The size and seed of generated data.")
    split: str | dict[str, Any] | None = Field(
        default=None, description="A kind of split, or a table with `kind` and its settings."
    )
    test: str | None = Field(default=None, description="Your own held-out file, for no split.")
    titles: str | None = Field(default=None, description="A file of item ids and titles.")
    items: str | None = Field(default=None, description='A table of item attributes, or "none".')
    users: str | None = Field(default=None, description='A table of user attributes, or "none".')
    eligible: str | None = Field(
        default=None, description="A file of the item ids that may be recommended."
    )
    rules: Rules = Field(default_factory=Rules, description="What every list must obey.")
    served: str | None = Field(default=None, description="The folder of `serve --log`.")
    served_window: Duration = Field(
        default="1d", description="For how long after it a served list is credited with rows."
    )
    allow_repeats: bool | None = Field(
        default=None, description="Let a user's own items be retrieved, and count as hits."
    )
    sample_users: int | None = Field(
        default=None, ge=1, description="Judge a seeded sample of at most this many users."
    )
    baseline: str | None = Field(default=None, description="Its own `decision.baseline`.")
    suite: str | None = Field(default=None, description="Another suite, for this dataset alone.")
    budgets: list[int] | None = Field(default=None, description="Other budgets, likewise.")
    generators: dict[str, dict[str, Any]] = Field(
        default_factory=dict, description="More generators, or changes to some, likewise."
    )
    merges: list[dict[str, Any]] = Field(default_factory=list, description="More merges, likewise.")
    ranker: bool | None = Field(default=None, description="Whether it has the second stage.")


def own_suite(shared: SuiteSettings, own: DatasetSettings, usual: str) -> SuiteSettings:
    """The shared suite, with what the dataset changes for itself."""
    generators = {
        name: changed(shared.generators.get(name, {}), table)
        for name, table in own.generators.items()
    }
    ranker = shared.ranker if own.ranker is None else own.ranker and (shared.ranker or True)
    return SuiteSettings.parse(
        {
            "suite": own.suite or shared.suite or usual,
            "budgets": shared.budgets if own.budgets is None else own.budgets,
            "generators": shared.generators | generators,
            "merges": shared.merges + own.merges,
            "ranker": ranker,
        }
    )
