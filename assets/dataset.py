"""A dataset's settings, and all that its graph is built from."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import polars as pl
from pydantic import Field

from assets.artifacts.code import digest
from recs_core.data.settings import LogSettings, Ties
from recs_core.errors import InputError, unknown
from recs_core.evaluation.decision import Decision
from recs_core.experiment.stages import splitting
from recs_core.experiment.suite import Suite, SuiteSettings, changed
from recs_core.reading.addresses import movielens_address, table_address
from recs_core.reading.demo import Demo
from recs_core.reading.files import detect_roles, is_remote
from recs_core.reading.movielens import RELEASES
from recs_core.retrieval.generators import GENERATORS, Imported
from recs_core.retrieval.generators.imported import CUT
from recs_core.retrieval.merges import MERGES
from recs_core.splits import SPLITS, SplitRule, check_times, default_kind
from recs_core.splits.splitter import Splitter

BUILT_IN = (*RELEASES, "demo")
SPLITTER_KEYS = {"allow_repeats", "sample_users", "min_user_rows", "min_item_rows"}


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
    allow_repeats: bool = Field(
        default=False, description="Let a user's own items be retrieved, and count as hits."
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


@dataclass(frozen=True)
class Dataset:
    name: str
    settings: DatasetSettings
    source: str | None
    """The built-in dataset that it reads; None for the user's files."""
    ties: Ties
    has_time_column: bool
    rule: SplitRule
    """With a `test` file, this cuts only the validation split."""
    attribute_addresses: Mapping[str, str]
    """Of its tables of "items" and of "users", if it has them."""
    suite: Suite
    decision: Decision
    repeats: int
    max_drift: float
    keep_runs: int
    flags: tuple[str, ...] = ()
    """The settings that came from the command line."""

    @classmethod
    def of(
        cls,
        name: str,
        own: DatasetSettings,
        shared: SuiteSettings,
        decision: Decision,
        **options: Any,
    ) -> Self:
        source = None if own.path else own.source or ("demo" if own.demo else name)
        if source is not None and source not in BUILT_IN:
            raise InputError(f"{unknown('dataset', source, BUILT_IN)} Your own needs a `path`.")
        if own.path and (own.source or own.demo):
            raise InputError(f"datasets.{name} has a `path`, so it cannot be built in as well.")
        if own.test and own.split:
            raise InputError(f"{name} has both a held-out file and a split. Give only one.")

        ties = own.ties or ("shuffle" if own.path else "item")
        has_column = _has_time_column(own.path, own)
        is_published = source in RELEASES and has_column
        kind = RELEASES[str(source)].split if is_published else default_kind(has_column, ties)
        rule = SPLITS.parse(own.split or {}, kind, f"datasets.{name}.split")
        has_time = has_column or ties == "row"
        suite = Suite.of(_overlaid(shared, own))
        tables = _attribute_addresses(own, source, suite.uses_attributes or bool(own.segments))
        described = [*tables, "items"] if own.item_columns else [*tables]
        decision = decision.model_copy(update={"baseline": own.baseline or decision.baseline})
        suite = suite.for_data(has_time, own.allow_repeats, described)
        check_times(rule, has_column)
        suite = suite.against(decision.baseline)
        _check_imported(suite, rule)
        dataset = cls(name, own, source, ties, has_column, rule, tables, suite, decision, **options)
        if dataset.repeats and own.test:
            raise InputError(f"`repeats` needs a split to redo, and {name} has a held-out file.")
        return dataset

    @property
    def has_time(self) -> bool:
        return self.has_time_column or self.ties == "row"

    @property
    def split_kind(self) -> str:
        return "given" if self.settings.test else self.rule.KIND

    @property
    def split_params(self) -> dict[str, Any]:
        """All that decides the split, but for what has its usual value."""
        params = self.settings.model_dump(include=SPLITTER_KEYS, exclude_defaults=True)
        ties = {"ties": self.ties} if self.has_time and self.ties != "item" else {}
        rule = {} if self.settings.test else SPLITS.dump(self.rule)
        unused = {"share"} if self.rule.period else set()
        return {key: value for key, value in rule.items() if key not in unused} | params | ties

    @property
    def demo(self) -> Demo | None:
        return (self.settings.demo or Demo()) if self.source == "demo" else None

    @property
    def log_address(self) -> str | None:
        if self.source in RELEASES:
            return movielens_address(self.source, "ratings")
        return self.settings.path and table_address(self.settings.path, self.settings.table)

    @property
    def test_address(self) -> str | None:
        return self.settings.test and table_address(self.settings.test, self.settings.table)

    @property
    def split_checks(self) -> dict[str, str]:
        if self.settings.test:
            both = self.has_time and (
                self.ties == "row" or _has_time_column(self.settings.test, self.settings)
            )
            return splitting.checks(None, both)
        return splitting.checks(self.rule, self.has_time)

    @property
    def titles_address(self) -> str | None:
        """The item file: the one that was named, or MovieLens's own beside its ratings."""
        return self.settings.titles or _movielens_file(self.settings, self.source, "titles")

    def digest(self) -> str:
        """Of the settings that decide what is fitted, on which rows, and what is advised."""
        own = self.settings.model_dump(exclude={"titles"}, exclude_defaults=True)
        generators = {
            n: [GENERATORS.dump(g), g.own_code()] for n, g in self.suite.generators.items()
        }
        merges = [MERGES.dump(merge) for merge in self.suite.merges.values()]
        ranker = [] if not self.suite.ranker else [self.suite.ranker, self.suite.ranker.own_code()]
        return digest(own, generators, merges, self.suite.budgets, self.decision, *ranker)

    def splitter(self, eligible: pl.Series | None) -> Splitter:
        own = self.settings.model_dump(include=SPLITTER_KEYS)
        return Splitter(self.rule, eligible=eligible, ties=self.ties, **own)

    @property
    def refittable(self) -> Suite:
        """The first stage without imported lists, which belong to one split."""
        imported = (n for n, g in self.suite.generators.items() if isinstance(g, Imported))
        return replace(self.suite.without(dict.fromkeys(imported, "")), ranker=None)


def _movielens_file(own: DatasetSettings, source: str | None, part: str) -> str | None:
    """The address of a release's "titles" or "profiles", or of such a file beside its ratings."""
    if source:
        has_it = source in RELEASES and getattr(RELEASES[source], part)
        return movielens_address(source, part) if has_it else None
    log = Path(str(own.path))
    names = (getattr(each, part) for each in RELEASES.values() if each.ratings == log.name)
    return next((str(log.parent / n) for n in names if n and (log.parent / n).is_file()), None)


def _attribute_addresses(own: DatasetSettings, source: str | None, wanted: bool) -> dict[str, str]:
    """MovieLens's own are read only if they are `wanted`, so that the default run is without."""
    addresses = {
        what: given or (_movielens_file(own, source, part) if wanted else None)
        for what, given, part in (("items", own.items, "titles"), ("users", own.users, "profiles"))
    }
    return {what: address for what, address in addresses.items() if address and address != "none"}


def _check_imported(suite: Suite, rule: SplitRule) -> None:
    """Lists that were made after a fold's cut would have seen its held-out rows."""
    for name, generator in suite.generators.items():
        if isinstance(generator, Imported) and (CUT in generator.path) != rule.is_backtest:
            raise InputError(
                f"in a backtest, {name} needs the lists that were made at each fold's cut. Write "
                f"{CUT} in its path for that date, as in lists/{CUT}.csv for lists/2024-06-03.csv."
                if rule.is_backtest
                else f"the {CUT} in the path of {name} needs a backtest, such as --horizon 7d."
            )


def _has_time_column(path: str | None, own: DatasetSettings) -> bool:
    if path:
        # An unreadable file fails its own dataset when that runs, and no other before then.
        with suppress(InputError, OSError):
            if not is_remote(path):
                return "time" in detect_roles(path, own)
            return _remote_has_time(path, own.model_dump_json())
    return own.time != "none"


@cache
def _remote_has_time(path: str, own: str) -> bool:
    """Once a process, since the UI looks for changes every few seconds."""
    return "time" in detect_roles(path, DatasetSettings.model_validate_json(own))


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
            "ranker": shared.ranker
            if own.ranker is None
            else own.ranker and (shared.ranker or True),
        }
    )
