"""The settings of one dataset."""

from typing import Any

from pydantic import Field, model_validator

from recs_core.data.durations import Duration
from recs_core.data.rules import Rules
from recs_core.data.settings import LogSettings
from recs_core.errors import InputError
from recs_core.experiment.suite import SuiteSettings, changed
from recs_core.reading.demo import Demo
from recs_core.reading.movielens import RELEASES
from recs_core.reading.queries.address import Address, without_password
from recs_core.settings import Settings

BUILT_IN = (*RELEASES, "demo")
SOURCE_KEYS = ("path", "test", "titles", "eligible", "items", "users")


class DatasetSettings(LogSettings):
    path: str | None = Field(
        default=None,
        description="The log: a file, folder or glob, here or in a store; or a database.",
    )
    query: str | None = Field(default=None, description="SQL that gives the log from its `path`.")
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

    @model_validator(mode="before")
    @classmethod
    def _with_addresses(cls, given: Any) -> Any:
        """From here on each source is one text, and holds no password."""
        if not isinstance(given, dict):
            return given
        if given.get("query") and given.get("table"):
            raise InputError("give a `table` or a `query`, not both.")
        path = given.get("path")
        given = given | {key: _address(given[key], path) for key in SOURCE_KEYS if key in given}
        if isinstance(rules := given.get("rules"), dict) and "unavailable" in rules:
            given["rules"] = rules | {"unavailable": _address(rules["unavailable"], path)}
        return given

    def log_address(self, path: str) -> str:
        return str(Address(path, query=self.query)) if self.query else self.in_table(path)

    def in_table(self, path: str) -> str:
        address = Address.of(path)
        return str(address._replace(table=address.table or self.table))


class _TableOrQuery(Settings):
    path: str
    table: str | None = None
    query: str | None = None


def _address(given: object, log_path: object) -> object:
    """A table or a query is in the log's own database, unless it has a `path`."""
    if isinstance(given, dict):
        usual = {"path": Address.of(log_path).path} if isinstance(log_path, str) else {}
        given = str(Address(**_TableOrQuery.parse(usual | given).model_dump()))
    return without_password(given) if isinstance(given, str) else given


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
