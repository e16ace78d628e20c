"""An experiment: one description of what is read, how it is split, and what is judged how."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from recs_core.data.attributes import ID
from recs_core.data.erased import Erased
from recs_core.data.placements import Placement
from recs_core.data.rules import Rules
from recs_core.data.settings import LogSettings, Ties
from recs_core.decision.settings import DecisionSettings
from recs_core.errors import InputError, unknown
from recs_core.experiment.dataset_settings import BUILT_IN, DatasetSettings, own_suite
from recs_core.experiment.defaults import Defaults, Logs
from recs_core.experiment.suite import Suite, SuiteSettings
from recs_core.reading.cleaning.filtering import filter_columns
from recs_core.reading.demo import Demo
from recs_core.reading.files.lists import has_list_times
from recs_core.reading.movielens import RELEASES
from recs_core.reading.queries.address import Address
from recs_core.reading.sources import Generated, Location, MovieLens, Source
from recs_core.retrieval.generators.imported import CUT, Imported
from recs_core.retriever.rules.fitting import attribute_column
from recs_core.splits import SPLITS, SplitRule, check_times, default_kind
from recs_core.splits.splitter import Splitter

STANDARD = "standard"
_TOO_FEW_ROWS = "the train rows are too few to learn from"
_OF_SPLITTER = {"allow_repeats", "sample_users", "min_user_rows", "min_item_rows"}
_OF_SESSIONS = {"placement", "session", "session_gap"}
_FILES = {"path", "query", "test", "items", "users"}


@dataclass(frozen=True)
class Sources:
    log: Source
    test: Source | None = None
    items: Source | None = None
    users: Source | None = None
    eligible: Source | None = None
    titles: Source | None = None


@dataclass(frozen=True)
class Experiment:
    sources: Sources
    reading: LogSettings
    has_time_column: bool
    has_times: bool
    """Whether the rows have an order, in any held-out file too."""
    splitter: Splitter
    suite: Suite
    decision: DecisionSettings
    repeats: int = 0
    served_budget: int | None = None
    """That of its release, if it has one."""
    in_service: tuple[str, ...] = ()
    """What the release serves and has on trial. Under a ranker they must be among those ranked."""
    inferred: Mapping[str, Any] = field(default_factory=dict)
    """The defaults that came from a user's own log."""
    rules: Rules = field(default_factory=Rules)
    served: str | None = None
    """The folder with the records of its service."""
    served_window: str = "1d"
    erased: Erased = field(default_factory=Erased)

    @classmethod
    def of(
        cls,
        name: str,
        own: DatasetSettings,
        shared: SuiteSettings,
        decision: DecisionSettings,
        repeats: int = 0,
        given: Mapping[str, Source] | None = None,
        kept: Mapping[str, Any] | None = None,
        logs: Logs | None = None,
        others: Iterable[DatasetSettings] = (),
    ) -> Self:
        """`given` holds any of the `Sources` that the settings do not name as files.

        `kept` is what was `inferred` for the results that are published. `others` are the project's
        datasets, with which it may share a reading of the log.
        """
        given = given or {}
        log = given.get("log") or _log(name, own)
        if "log" in given and isinstance(log, Location):
            log = Location(own.log_address(log.path))
        given = {**given, "log": log} if given else {}
        if own.query and not isinstance(log, Location):
            raise InputError(f"`query` needs files or a database, and {name} has none.")
        is_built_in = isinstance(log, MovieLens | Generated)
        suite_settings = own_suite(shared, own, "reference" if is_built_in else STANDARD)
        suite = Suite.of(suite_settings, own.placement)
        wants_attributes = suite.uses_attributes or bool(own.segments or own.rules.judged)
        sources = _sources(log, own, given, wants_attributes)
        test = sources.test
        if test and own.split:
            raise InputError(f"{name} has both a held-out file and a split. Give only one.")
        if repeats and test:
            raise InputError(f"`repeats` needs a split to redo, and {name} has a held-out file.")

        is_published = is_built_in and not own.placement.has_context
        ties = own.ties or ("item" if is_published else "shuffle")
        reading = _reading(own, suite.needs_sessions).model_copy(update={"ties": ties})
        reading = _shared_reading(reading, own, others, log)
        if own.served and "session" in (log.roles(reading) or ()):  # guests get lists too
            reading = _reading(own, needs_sessions=True).model_copy(update={"ties": ties})
        has_column = log.has_time_column(reading)
        if own.served and not has_column:
            raise InputError(f"`served` needs a log with a time column, and {name} has none.")
        has_order = has_column or ties == "row"
        has_times = ties == "row" or (has_column and (not test or test.has_time_column(reading)))

        where = "split" if given else f"datasets.{name}.split"
        rule = SPLITS.parse(
            own.split or {}, _usual_split(log, has_column, ties, own.placement), where
        )
        check_times(rule, has_column)
        if own.placement == Placement.SESSION and not has_times:
            raise InputError(
                "the placement `session` needs the order of a session's rows. Name a time column "
                "with --time, or use --ties row if the rows are in order."
            )
        of_splitter = own.model_dump(include=_OF_SPLITTER, exclude_none=True)
        of_splitter["allow_repeats"] = bool(_allow_repeats(own))
        splitter = Splitter(
            rule, ties=ties, is_given=bool(test), placement=own.placement, **of_splitter
        )

        defaults = Defaults(log, reading, kept or {}, logs)
        binarize = bool(own.binarize)
        if not is_built_in:
            binarize = defaults.binarize() if own.binarize is None else own.binarize
            splitter = _with_defaults(splitter, own, suite, defaults)
            if suite_settings.suite == STANDARD and not defaults.can_learn(splitter):
                suite = suite.without(dict.fromkeys(suite.learning_merges, _TOO_FEW_ROWS))
        reading = reading.model_copy(update={"binarize": binarize})

        described = {"items": sources.items or own.item_columns, "users": sources.users}
        attributes = [what for what in described if described[what]]
        suite = suite.for_data(has_order, splitter.allow_repeats, attributes, own.placement)
        decision = decision.model_copy(update={"baseline": own.baseline or decision.baseline})
        if decision.metric == "recall_weighted" and not own.weight:
            raise InputError(f"decision.metric is recall_weighted, so {name} needs a `weight`.")
        suite = suite.against(decision.baseline)
        _check_imported(suite, splitter.rule)
        _check_rules(own, sources, has_column, f"datasets.{name}." * (not given))
        described_log = (sources, reading, has_column, has_times)
        return cls(
            *described_log,
            splitter,
            suite,
            decision,
            repeats,
            inferred=defaults.inferred,
            rules=own.rules,
            served=own.served,
            served_window=own.served_window,
        )

    @property
    def placement(self) -> Placement:
        return self.splitter.placement

    @property
    def is_synthetic(self) -> bool:
        return isinstance(self.sources.log, Generated)

    @property
    def split_kind(self) -> str:
        return "given" if self.splitter.is_given else self.splitter.rule.KIND

    @property
    def split_params(self) -> dict[str, object]:
        """All that decides the split, but for what has its usual value."""
        splitter = self.splitter
        params = {} if splitter.is_given else SPLITS.dump(splitter.rule)
        if splitter.rule.period:
            params.pop("share", None)
        usual = Splitter(splitter.rule)
        for key in (key for key in DatasetSettings.model_fields if key in _OF_SPLITTER):
            if getattr(splitter, key) != getattr(usual, key):
                params[key] = getattr(splitter, key)
        if splitter.ties == "row" or (self.has_time_column and splitter.ties != "item"):
            params["ties"] = splitter.ties
        return params


def _reading(own: DatasetSettings, needs_sessions: bool = False) -> LogSettings:
    """All placements with sessions read a log alike, so a reading names only one of them."""
    placement = Placement.SESSION if own.keeps_sessions or needs_sessions else Placement.USER
    of_log = set(LogSettings.model_fields) - _OF_SPLITTER
    return LogSettings(**own.model_dump(include=of_log) | {"placement": placement})


def _shared_reading(
    reading: LogSettings, own: DatasetSettings, others: Iterable[DatasetSettings], log: Source
) -> LogSettings:
    """It takes on the sessions of a dataset that reads the log alike but for those.

    That changes none of its results, since the placement `user` leaves guests out.
    """
    if reading.keeps_sessions or own.session is not None:
        return reading
    for other in (each for each in others if each.keeps_sessions):
        sessions = _reading(other).model_dump(include=_OF_SESSIONS)
        same_files = own.model_dump(include=_FILES) == other.model_dump(include=_FILES)
        same_reading = _reading(own).model_copy(update=sessions) == _reading(other)
        shared = reading.model_copy(update=sessions)
        if same_files and same_reading and log.roles(shared):
            return shared
    return reading


def _usual_split(log: Source, has_time_column: bool, ties: Ties, placement: Placement) -> str:
    if isinstance(log, MovieLens) and has_time_column and not placement.has_context:
        return RELEASES[log.release].split
    return default_kind(has_time_column, ties, placement)


def _allow_repeats(own: DatasetSettings) -> bool | None:
    """A visitor often returns to an item, and a product page knows of no earlier choice."""
    if own.placement == Placement.ITEM:
        return False
    if own.placement == Placement.SESSION and own.allow_repeats is None:
        return True
    return own.allow_repeats


def _with_defaults(
    splitter: Splitter, own: DatasetSettings, suite: Suite, defaults: Defaults
) -> Splitter:
    """A held-out file keeps one cut, and so do imported lists that were made for one."""
    if _allow_repeats(own) is None:
        splitter = replace(splitter, allow_repeats=defaults.allow_repeats())
    imported = (each for each in suite.generators.values() if isinstance(each, Imported))
    if own.split or splitter.is_given or not all(map(_spans_folds, imported)):
        return splitter
    backtest = defaults.backtest(splitter)
    return replace(splitter, rule=SPLITS.parse(backtest)) if backtest else splitter


def _sources(
    log: Source, own: DatasetSettings, given: Mapping[str, Source], wants_attributes: bool
) -> Sources:
    """MovieLens's own attributes are read only on demand, so the default run is without."""
    paths = own.model_dump(include={"items", "users", "eligible", "titles"}, exclude_none=True)
    named: dict[str, Source | None] = {
        key: None if path == "none" else Location(path) for key, path in paths.items()
    }
    usual = {
        "titles": _movielens_file(log, "titles"),
        "test": own.test and Location(own.in_table(own.test)),
    }
    if wants_attributes:
        usual |= {"items": usual["titles"], "users": _movielens_file(log, "profiles")}
    return replace(Sources(log), **{**usual, **named, **given})  # type: ignore[arg-type]


def _log(name: str, own: DatasetSettings) -> Source:
    if own.path and (own.source or own.demo):
        raise InputError(f"datasets.{name} has a `path`, so it cannot be built in as well.")
    if own.path:
        return Location(own.log_address(own.path))
    source = own.source or ("demo" if own.demo else name)
    if source not in BUILT_IN:
        raise InputError(f"{unknown('dataset', source, BUILT_IN)} Your own needs a `path`.")
    return Generated(own.demo or Demo()) if source == "demo" else MovieLens(source)


def _movielens_file(log: Source, part: str) -> Source | None:
    """A release's "titles" or "profiles", or such a file beside a copy of its ratings."""
    if isinstance(log, MovieLens):
        return MovieLens(log.release, part) if getattr(RELEASES[log.release], part) else None
    if not isinstance(log, Location):
        return None
    path = Path(Address.of(log.path).path)
    names = (getattr(each, part) for each in RELEASES.values() if each.ratings == path.name)
    return next(
        (Location(str(path.parent / n)) for n in names if n and (path.parent / n).is_file()), None
    )


def _check_rules(own: DatasetSettings, sources: Sources, has_time_column: bool, where: str) -> None:
    """An item table that cannot be read yet fails its own dataset when that runs."""
    rules = own.rules
    if rules.new_items and not has_time_column:
        raise InputError(f"{where}rules.new_items needs a log with a time column.")
    if not (rules.block or rules.max_per):
        return
    listed = sources.items.attribute_names(own.item) if sources.items else []
    if listed is not None:
        columns = list(dict.fromkeys([ID, *listed, *own.item_columns]))
        filter_columns(rules.block, columns, f"{where}rules.block")
        for attribute in rules.max_per:
            attribute_column(attribute, columns, f"{where}rules.max_per")


def _spans_folds(lists: Imported) -> bool:
    return CUT in lists.path or has_list_times(lists.path, lists.time)


def _check_imported(suite: Suite, rule: SplitRule) -> None:
    """Lists that were made after a fold's cut would have seen its held-out rows."""
    for name, generator in suite.generators.items():
        if not isinstance(generator, Imported):
            continue
        if rule.is_backtest and not _spans_folds(generator):
            raise InputError(
                f"in a backtest, {name} needs the lists that were made at each fold's cut. Write "
                f"{CUT} in its path for that date, as in lists/{CUT}.csv for lists/2024-06-03.csv, "
                "or give the lists a column `served_at`."
            )
        if CUT in generator.path and not rule.is_backtest:
            raise InputError(
                f"the {CUT} in the path of {name} needs a backtest, such as --horizon 7d."
            )
