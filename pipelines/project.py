"""The settings, the output folder, and the datasets that were named on the command line."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

from assets.dataset import Dataset
from assets.releases import Release
from pipelines.settings import Benchmark
from recs_core.atomic import write_whole
from recs_core.errors import InputError, check_format, unknown
from recs_core.experiment.dataset_settings import BUILT_IN, DatasetSettings
from recs_core.experiment.defaults import Logs
from recs_core.experiment.description import Experiment
from recs_core.progress import log
from recs_core.reading.sources import MovieLens
from recs_core.settings import safe_name
from recs_core.splits import BACKTEST_KEYS, TimeCut, with_backtest
from warehouse.storage import publications
from warehouse.storage.erased import read_erased
from warehouse.storage.folder import Folder

FORMAT = 1
DEFAULT_DATASET = "ml-100k"
Flags: TypeAlias = dict[str, Any]
"""Dataset settings that came from the command line."""


@dataclass(frozen=True)
class Project:
    settings: Benchmark
    folder: Folder
    config: Path | None

    @classmethod
    def open(cls, config: Path | None, out: Path, start: Path = Path()) -> Self:
        """Without `config`, the settings are the benchmark.toml in `start`, if there is one."""
        if config is None and (start / "benchmark.toml").exists():
            config = start / "benchmark.toml"
        if out.exists() and not out.is_dir():
            raise InputError(f"--out {out} is a file, not a folder.")
        return cls(Benchmark.read(config), Folder(out.resolve()), config and config.absolute())

    def using(self, scheduler: str | None) -> Self:
        changes = {"scheduler": scheduler or self.settings.scheduler}
        return replace(self, settings=self.settings.model_copy(update=changes))

    @property
    def store(self) -> str:
        return (self.settings.artifacts or self.folder.artifacts.as_posix()).rstrip("/")

    def remembered(self) -> dict[str, Flags]:
        path = self.folder.remembered
        try:
            stored = json.loads(path.read_bytes())
            check_format(stored["format"], FORMAT, path)
            return dict(stored["datasets"])
        except FileNotFoundError:
            return {}
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
            log.warning("%s is damaged: datasets given with --data must be given again.", path)
            return {}

    def remember(self, changes: Mapping[str, Flags | None]) -> None:
        """Keep these datasets for the UI and the schedule. None forgets one."""
        before = self.remembered()
        after = {
            name: flags
            for name, flags in (before | dict(changes)).items()
            if flags or (flags is not None and name not in self.settings.datasets)
        }
        if after != before:
            content = json.dumps({"format": FORMAT, "datasets": after}, indent=1)
            write_whole(self.folder.remembered, content.encode())

    def scheduled(self) -> dict[str, Flags]:
        """What the UI and the schedule have: the settings' datasets, and the remembered ones."""
        remembered = {
            name: flags
            for name, flags in self.remembered().items()
            if "path" in flags or name in BUILT_IN or name in self.settings.datasets
        }
        named: dict[str, Flags] = {name: {} for name in self.settings.datasets}
        return named | remembered or {DEFAULT_DATASET: {}}

    def scheduled_datasets(self) -> list[Dataset]:
        return self.datasets(self.scheduled())

    def datasets(self, requests: Mapping[str, Flags]) -> list[Dataset]:
        """Each with its release, if it has one."""
        releases = self.releases(requests)
        logs: Logs = {}
        datasets = [self.dataset(name, flags, logs) for name, flags in requests.items()]
        return [
            each.released_by(releases[each.name]) if each.name in releases else each
            for each in datasets
        ]

    def releases(self, running: Iterable[str] = ()) -> dict[str, Release]:
        """By dataset. One that is tried from the command line never takes over a release."""
        named = list(self.settings.datasets) or [DEFAULT_DATASET]
        known = dict.fromkeys([*self.scheduled(), *running])
        releases: dict[str, Release] = {}
        for release in self.settings.release:
            if release.dataset and release.dataset not in known:
                raise unknown("release.dataset", release.dataset, known)
            if not release.dataset and len(named) != 1:
                raise InputError("[release] needs a `dataset`, unless the settings have just one.")
            if (name := release.dataset or named[0]) in releases:
                raise InputError(f"{name} has two releases. Give each a dataset of its own.")
            releases[name] = release
        return releases

    def release_of(self, dataset: str | None) -> Release:
        if not self.settings.release:
            raise InputError("the settings have no [release]. Name them with --config.")
        if dataset is None and len(self.settings.release) == 1:
            return self.settings.release[0]
        releases = self.releases()
        if dataset is None:
            raise InputError(
                f"there are several releases. Name one with --dataset: {', '.join(releases)}."
            )
        if dataset not in releases:
            raise unknown("released dataset", dataset, releases)
        return releases[dataset]

    def requested(self, names: list[str], flags: Flags) -> dict[str, Flags]:
        """What `run --dataset ...` asks for. A remembered file keeps the flags it was given."""
        files = {name: kept for name, kept in self.remembered().items() if "path" in kept}
        known = [*self.settings.datasets, *files, *BUILT_IN]
        requests = {}
        for name in names:
            if name not in known:
                raise unknown("dataset", name, known)
            kept = {} if name in self.settings.datasets else files.get(name, {})
            requests[name] = _overlay(kept, flags)
        return requests

    def dataset(self, name: str, flags: Flags, logs: Logs | None = None) -> Dataset:
        settings = self.settings
        own = settings.datasets.get(safe_name(name), DatasetSettings())
        table = _overlay(own.model_dump(exclude_defaults=True), flags)
        if backtest := {key: table.pop(key) for key in BACKTEST_KEYS if key in table}:
            if flags.get("split", TimeCut.KIND) != TimeCut.KIND:
                raise InputError(
                    f"--{min(backtest)} is for a time-cut split, not {flags['split']}."
                )
            table["split"] = with_backtest(table.get("split"), **backtest)
        own = DatasetSettings.parse(table)
        published = publications.find(self.folder, name)
        kept = published.inferred if published else {}
        experiment = Experiment.of(
            name,
            own,
            settings,
            settings.decision,
            settings.repeats,
            kept=kept,
            logs=logs,
            others=settings.datasets.values(),
        )
        if not isinstance(experiment.sources.log, MovieLens):  # its users are nobody's customers
            experiment = replace(experiment, erased=read_erased(self.folder))
        nightly = settings.nightly
        return Dataset(name, experiment, nightly.max_drift, nightly.keep_runs, tuple(flags))


def _overlay(table: Flags, flags: Flags) -> Flags:
    """A flag for the split, for a backtest or for the held-out file replaces the others."""
    replaced = {"split", "test", *BACKTEST_KEYS} if flags.keys() & {"split", "test"} else set()
    if flags.keys() & {"table", "query"}:
        replaced |= {"table", "query"}
    if "horizon" in flags:
        replaced |= {"test"} if isinstance(table.get("split"), dict) else {"test", "split"}
    return {key: value for key, value in table.items() if key not in replaced} | flags
