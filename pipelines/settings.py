"""benchmark.toml."""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator

from assets.releases import Release
from pipelines.webhook import check_address
from recs_core.data.durations import TimeZone
from recs_core.decision.settings import DecisionSettings
from recs_core.errors import InputError, check_format
from recs_core.experiment.dataset_settings import SOURCE_KEYS, DatasetSettings
from recs_core.experiment.suite import SuiteSettings
from recs_core.rankers.ranker import RankerSettings
from recs_core.reading.files import is_remote
from recs_core.reading.files.paths import at_home
from recs_core.reading.files.text import decode
from recs_core.reading.queries.address import Address, without_password
from recs_core.settings import Name, Settings

FORMAT = 1
_PATH_KEYS = (*SOURCE_KEYS, "served")


class Nightly(Settings):
    enabled: bool = True
    cron: str = "0 2 * * *"
    timezone: TimeZone = "UTC"
    webhook: str | None = Field(default=None, repr=False)
    max_hours: float = Field(default=23, gt=0, le=10_000)
    """A night that takes longer is stopped and alerted, so that it cannot hold up the next."""
    max_drift: float = Field(default=0.02, ge=0)
    keep_runs: int = Field(default=30, ge=2)

    @field_validator("webhook", mode="before")
    @classmethod
    def _is_url(cls, given: object) -> object:
        if given is not None:
            check_address(given)
        return given


class Benchmark(SuiteSettings):
    version: int = FORMAT
    datasets: dict[Name, DatasetSettings] = Field(default_factory=dict)
    repeats: int = Field(default=0, ge=0, le=100)
    decision: DecisionSettings = Field(default_factory=DecisionSettings)
    nightly: Nightly = Field(default_factory=Nightly)
    release: list[Release] = Field(default_factory=list)
    artifacts: str | None = None
    scheduler: str | None = None

    @field_validator("datasets", mode="before")
    @classmethod
    def _names_alone(cls, given: object) -> object:
        return {str(name): {} for name in given} if isinstance(given, list) else given

    @field_validator("release", mode="before")
    @classmethod
    def _one_or_several(cls, given: object) -> object:
        return [given] if isinstance(given, dict) else given

    @field_validator("artifacts")
    @classmethod
    def _one_store(cls, address: str | None) -> str | None:
        if address and re.match(r"\w+::", address):
            raise InputError("DuckDB cannot read a chained address. Name the store itself.")
        return address

    @classmethod
    def read(cls, path: Path | None) -> Self:
        if path is None:
            return cls()
        try:
            table = tomllib.loads(decode(path.read_bytes())[0])
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}.") from None
        except (tomllib.TOMLDecodeError, InputError) as error:
            hint = (
                " Write Windows paths in 'single quotes'."
                if "hex" in str(error) or "\\" in str(error)
                else ""
            )
            raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None
        if isinstance(table.get("version"), int):
            check_format(table["version"], FORMAT, path)
        try:
            settings = cls.parse(table)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return settings._anchored(path.absolute().parent)

    def _anchored(self, base: Path) -> Self:
        """With every path taken as relative to the settings file."""
        datasets = {name: _anchor_dataset(own, base) for name, own in self.datasets.items()}
        return self.model_copy(
            update={
                "datasets": datasets,
                "generators": _anchor_generators(self.generators, base),
                "ranker": self.ranker and _anchor_ranker(self.ranker, base),
                "release": _anchor_releases(self.release, base),
                "artifacts": anchor(self.artifacts, base),
            }
        )


def anchor(text: str | None, base: Path) -> str | None:
    if not text or text == "none":
        return text
    address = Address.of(without_password(text))
    path = address.path.removeprefix("file://")
    scheme = "sqlite:///" if path.startswith("sqlite:///") else ""
    if not is_remote(path := path.removeprefix(scheme)):
        path = scheme + os.path.normpath(base / at_home(path))
    return str(address._replace(path=path))


def _anchor_dataset(own: DatasetSettings, base: Path) -> DatasetSettings:
    paths = {key: anchor(getattr(own, key), base) for key in _PATH_KEYS}
    rules = own.rules.model_copy(update={"unavailable": anchor(own.rules.unavailable, base)})
    generators = _anchor_generators(own.generators, base)
    return own.model_copy(update=paths | {"rules": rules, "generators": generators})


def _anchor_releases(releases: list[Release], base: Path) -> list[Release]:
    anchored = [_anchor_release(release, base) for release in releases]
    places = Counter(place for release in anchored for place in {release.to, release.lists_folder})
    for place in (place for place, count in places.items() if place and count > 1):
        raise InputError(f"two releases write to {place}. Give each a folder of its own.")
    return anchored


def _anchor_release(release: Release, base: Path) -> Release:
    places = release.model_dump(include={"to", "recommendations"}).items()
    return release.model_copy(update={k: anchor(v, base) for k, v in places if isinstance(v, str)})


def _anchor_ranker(ranker: RankerSettings, base: Path) -> RankerSettings:
    is_file = ranker.source and ".py:" in ranker.source
    return ranker.model_copy(update={"source": anchor(ranker.source, base)}) if is_file else ranker


def _anchor_generators(tables: Mapping[str, dict[str, Any]], base: Path) -> dict[str, Any]:
    def anchored(table: dict[str, Any]) -> dict[str, Any]:
        keys = [key for key in ("path", "source") if isinstance(table.get(key), str)]
        files = (key for key in keys if key == "path" or ".py:" in table[key])
        return table | {key: anchor(table[key], base) for key in files}

    return {name: anchored(table) for name, table in tables.items()}
