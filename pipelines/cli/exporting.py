"""Whether published results are still fit to export."""

import sys
from contextlib import suppress
from pathlib import Path

from assets.exports import Exporter
from pipelines.project import Project
from recs_core.errors import InputError


def check_freshness(exporter: Exporter, config: Path | None, refits: bool) -> None:
    """A refit promises all rows, so it is refused on old ones. Any other export only warns."""
    publication, stale = exporter.publication, []
    mend = f"Run `recs-bench run --dataset {publication.dataset}` first"
    if changed := exporter.changed_sources():
        stale.append(f"{changed[0]} has changed or moved since the last run")
        if refits:
            raise InputError(f"{stale[0]}. {mend}, or add --benchmarked to export the old fit.")
    if publication.settings is None:
        stale.append("these results are from an earlier release, which kept no record of its files")
    elif _settings_digest(config, exporter) not in (None, publication.settings):
        stale.append("the settings differ from those of the last run")
    if stale:
        print(f"warning: {'; '.join(stale)}. {mend} for a current export.", file=sys.stderr)


def _settings_digest(config: Path | None, exporter: Exporter) -> str | None:
    """None if the dataset's settings are not at hand, since exporting does not need them."""
    name = exporter.publication.dataset
    with suppress(InputError):
        project = Project.open(config, exporter.folder.root)
        if (flags := project.scheduled().get(name)) is not None:
            return project.dataset(name, flags).digest()
    return None
