"""A dataset's settings, and all that its graph is built from."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import Field

from assets.sources.addresses import movielens_address
from assets.sources.demo import Demo
from assets.sources.files import detect_roles
from assets.sources.movielens import RELEASES
from recs_core.data.settings import LogSettings
from recs_core.errors import InputError, unknown
from recs_core.evaluation.shortlist import Decision
from recs_core.experiment.suite import Suite, SuiteSettings, changed
from recs_core.retrieval.generators import Imported
from recs_core.splits import SPLITS, SplitRule, default_kind
from recs_core.splits.splitter import Splitter

BUILT_IN = (*RELEASES, "demo")
_TITLES_BESIDE = {"u.data": "u.item", "ratings.dat": "movies.dat", "ratings.csv": "movies.csv"}


class DatasetSettings(LogSettings):
    path: str | None = Field(default=None, description="The log: a file, a folder or a glob.")
    source: str | None = Field(
        default=None, description="A built-in dataset, if this one has another name."
    )
    demo: Demo | None = Field(default=None, description="The size and seed of generated data.")
    split: str | dict[str, Any] | None = Field(
        default=None, description="A kind of split, or a table with `kind` and its settings."
    )
    test: str | None = Field(default=None, description="Your own held-out file, for no split.")
    titles: str | None = Field(default=None, description="A file of item ids and titles.")
    eligible: str | None = Field(
        default=None, description="A file of the item ids that may be recommended."
    )
    allow_repeats: bool = Field(
        default=False, description="Let a user's own items be retrieved, and count as hits."
    )
    sample_users: int | None = Field(
        default=None, ge=1, description="Judge a seeded sample of at most this many users."
    )
    suite: str | None = Field(default=None, description="Another suite, for this dataset alone.")
    budgets: list[int] | None = Field(default=None, description="Other budgets, likewise.")
    generators: dict[str, dict[str, Any]] = Field(
        default_factory=dict, description="More generators, or changes to some, likewise."
    )
    merges: list[dict[str, Any]] = Field(default_factory=list, description="More merges, likewise.")


@dataclass(frozen=True)
class Dataset:
    name: str
    settings: DatasetSettings
    source: str | None
    """The built-in dataset that it reads; None for the user's files."""
    rule: SplitRule
    """With a `test` file, this cuts only the validation split."""
    suite: Suite
    decision: Decision
    repeats: int
    max_drift: float
    keep_runs: int

    @classmethod
    def of(cls, name: str, own: DatasetSettings, shared: SuiteSettings, **options: Any) -> Self:
        source = None if own.path else own.source or ("demo" if own.demo else name)
        if source is not None and source not in BUILT_IN:
            raise InputError(f"{unknown('dataset', source, BUILT_IN)} Your own needs a `path`.")
        if own.path and (own.source or own.demo):
            raise InputError(f"datasets.{name} has a `path`, so it cannot be built in as well.")
        if own.test and own.split:
            raise InputError(f"{name} has both a held-out file and a split. Give only one.")

        has_time = own.time != "none"
        if own.path:
            # An unreadable file fails its own dataset when that runs, and no other before then.
            with suppress(InputError, OSError):
                has_time = "time" in detect_roles(own.path, own)
        kind = RELEASES[source].split if source in RELEASES and has_time else default_kind(has_time)
        rule = SPLITS.parse(own.split or {}, kind, f"datasets.{name}.split")

        suite = Suite.of(_overlaid(shared, own)).for_data(has_time, own.allow_repeats)
        dataset = cls(name, own, source, rule, suite, **options)
        if dataset.repeats and own.test:
            raise InputError(f"`repeats` needs a split to redo, and {name} has a held-out file.")
        return dataset

    @property
    def split_kind(self) -> str:
        return "given" if self.settings.test else self.rule.KIND

    @property
    def demo(self) -> Demo | None:
        return (self.settings.demo or Demo()) if self.source == "demo" else None

    @property
    def log_address(self) -> str | None:
        if self.source in RELEASES:
            return movielens_address(self.source, "ratings")
        return self.settings.path

    @property
    def titles_address(self) -> str | None:
        """The item file: the one that was named, or MovieLens's own beside its ratings."""
        if self.settings.titles or self.demo:
            return self.settings.titles
        if self.source:
            return movielens_address(self.source, "titles")
        log = Path(str(self.settings.path))
        beside = log.parent / _TITLES_BESIDE.get(log.name, "")
        return str(beside) if beside.is_file() else None

    def splitter(self, eligible: pl.Series | None) -> Splitter:
        own = self.settings
        return Splitter(self.rule, own.allow_repeats, eligible, own.sample_users)

    @property
    def refittable(self) -> Suite:
        """The suite without imported lists, which belong to one split."""
        imported = (n for n, g in self.suite.generators.items() if isinstance(g, Imported))
        return self.suite.without(dict.fromkeys(imported, ""))


def _overlaid(shared: SuiteSettings, own: DatasetSettings) -> SuiteSettings:
    generators = {
        name: changed(shared.generators.get(name, {}), table)
        for name, table in own.generators.items()
    }
    return SuiteSettings.parse(
        {
            "suite": own.suite or shared.suite,
            "budgets": shared.budgets if own.budgets is None else own.budgets,
            "generators": shared.generators | generators,
            "merges": shared.merges + own.merges,
        }
    )
