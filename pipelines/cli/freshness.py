"""Whether published results still stand for the user's files and settings."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path

from pipelines.project import Project
from pipelines.settings import Benchmark
from recs_core.errors import InputError
from recs_core.reading.addresses import checksums
from recs_core.reading.queries.address import Address
from warehouse.storage.folder import Folder
from warehouse.storage.publications import Publication


def check_export(
    folder: Folder, publication: Publication, config: Path | None, refits: bool
) -> None:
    """A refit promises all rows, so it is refused on old ones. Any other export only warns."""
    _require_this_release(folder, publication)
    files = _changed_files(publication)
    hint = _rerun_hint(folder, publication)
    if files and refits:
        raise InputError(f"{files[0]}. {hint}, or add --benchmarked to export the old fit.")
    with suppress(InputError):  # exporting does not need the settings
        files += _changed_settings(folder, publication, config)
    if files:
        print(f"warning: {'; '.join(files)}. {hint} for a current export.", file=sys.stderr)


def require_fresh(folder: Folder, publication: Publication, config: Path | None) -> None:
    """A gate must not pass a change on the results from before it."""
    _require_this_release(folder, publication)
    files = _changed_files(publication)
    settings = _changed_settings(folder, publication, config)
    project = Project.open(config, folder.root)
    if stale := files + (settings if project.config else []):
        raise InputError(f"{'; '.join(stale)}. {_rerun_hint(folder, publication)}.")
    if settings or publication.dataset not in project.scheduled():
        print(
            f"warning: the settings of {publication.dataset} are not here, so these results may be "
            "out of date. Name them with --config.",
            file=sys.stderr,
        )


def incumbents(folder: Folder, dataset: str, config: Path | None) -> dict[int, str] | None:
    """What the dataset's release serves now. None if the settings do not say where that is."""
    project = Project.open(config, folder.root)
    flags = project.scheduled().get(dataset)
    if flags is None or not project.settings.release:
        return None
    (own,) = project.datasets({dataset: flags})
    return own.incumbents()


def _require_this_release(folder: Folder, publication: Publication) -> None:
    if publication.is_outdated:
        hint = _rerun_hint(folder, publication)
        raise InputError(f"these results are from an earlier release of recs-bench. {hint}.")


def _rerun_hint(folder: Folder, publication: Publication) -> str:
    """Only a dataset that was given with --data keeps its flags by itself."""
    flags = Project(Benchmark(), folder, None).remembered().get(publication.dataset, {})
    words = ["recs-bench", "run", "--dataset", publication.dataset]
    for name, value in () if "path" in flags else flags.items():
        words.append(f"--{'no-' * (value is False)}{name.replace('_', '-')}")
        if not isinstance(value, bool):
            words.append(",".join(map(str, value)) if isinstance(value, list) else str(value))
    return f"Run `{shlex.join(words)}` first"


def _changed_files(publication: Publication) -> list[str]:
    """A database is never at rest, so its results stand for the rows that it had then."""

    def is_same(address: str) -> bool:
        if Address.of(address).database:
            return True
        with suppress(InputError, OSError):
            return checksums(address) == publication.sources[address]
        return False

    changed = [address for address in publication.sources if not is_same(address)]
    return [f"{address} has changed or moved since the last run" for address in changed[:1]]


def _changed_settings(folder: Folder, publication: Publication, config: Path | None) -> list[str]:
    project = Project.open(config, folder.root)
    name = publication.dataset
    flags = project.scheduled().get(name)
    if flags is not None and project.dataset(name, flags).digest() != publication.settings:
        return ["the settings differ from those of the last run"]
    return []
