"""`recs-bench init`: commented settings, for a log if one is given."""

import os
import re
from itertools import chain
from pathlib import Path
from typing import Any

import tomlkit
from jinja2 import Environment

from recs_core.atomic import write_whole
from recs_core.data.placements import Placement
from recs_core.errors import InputError
from recs_core.experiment.dataset_settings import DatasetSettings
from recs_core.experiment.defaults import Defaults, repeat_share
from recs_core.notes import dropped_notes
from recs_core.reading.cleaning.cleaner import Log
from recs_core.reading.cleaning.roles import candidates
from recs_core.reading.files import is_remote
from recs_core.reading.queries.address import Address, is_database, without_password
from recs_core.reading.queries.snapshot import one_snapshot
from recs_core.reading.sources import Location
from recs_core.settings import safe_name
from recs_core.splits import TimeCut
from recs_core.splits.splitter import Splitter
from warehouse.prose.glossary import PLACEMENTS


def name_for(path: str) -> str:
    """A dataset name from the last part of a path that has no wildcard."""
    path = Address.of(path).path
    path = path.partition("?")[0] if is_database(path) else path
    parts = [part for part in Path(path).resolve().parts if not re.search(r"[*?]", part)]
    return re.sub(r"[^A-Za-z0-9_-]+", "-", parts[-1].split(".")[0]).strip("-_")[:64] or "data"


def write_starter(config: Path, path: str | None, name: str | None, roles: dict[str, Any]) -> None:
    if config.exists():
        raise InputError(f"{config} exists. Remove it, or name another file with --config.")
    path = path and without_password(path)
    facts: dict[str, Any] = {"name": safe_name(name or (name_for(path) if path else "ml-100k"))}
    if path:
        facts |= _inspect(path, DatasetSettings.parse(roles))
        facts["path"] = (
            path
            if is_remote(path) or Path(path).is_absolute()
            else os.path.relpath(path, config.parent)
        )
    templates = Environment(trim_blocks=True, keep_trailing_newline=True, finalize=_one_line)
    templates.filters["toml"] = lambda value: tomlkit.item(value).as_string()
    template = Path(__file__).with_name("benchmark.toml.jinja").read_text("utf-8")
    write_whole(config, templates.from_string(template).render(facts).encode())


@one_snapshot()
def _inspect(path: str, settings: DatasetSettings) -> dict[str, Any]:
    placement = settings.placement
    defaults = Defaults(
        Location(settings.log_address(path)), settings.model_copy(update={"ties": "shuffle"}), {}
    )
    log = defaults.log
    rows = log.rows
    allow_repeats = placement == Placement.SESSION or (
        placement.knows_user and defaults.allow_repeats()
    )
    splitter = Splitter(TimeCut(), allow_repeats, ties="shuffle", placement=placement)
    backtest = defaults.backtest(splitter)
    roles = settings.model_dump(mode="json", exclude_defaults=True)
    for role, column in log.roles.items():
        if unnamed := re.fullmatch(r"column (\d+)", column):
            roles[role] = int(unnamed[1])
        elif column in log.columns:
            roles[role] = column
    found_session = None if settings.keeps_sessions else roles.pop("session", None)
    users, items = rows["user"].n_unique(), rows["item"].n_unique()
    return {
        "log": True,
        "has_time": "time" in rows.columns,
        "backtest": backtest,
        "allow_repeats": allow_repeats,
        "binarize": defaults.binarize(),
        "summary": f"{len(rows):,} usable rows, {users:,} users and {items:,} items",
        "columns": ", ".join(log.columns),
        "notes": [*map(str, dropped_notes(log.dropped)), *log.notes],
        "roles": roles,
        "session": found_session,
        "other_placements": _other_placements(log, placement),
        "description": next(chain(*candidates("title", log.columns)), "description"),
        "repeat_share": f"{repeat_share(log):.0%}",
    }


def _other_placements(log: Log, own: Placement) -> dict[str, str]:
    """Those that the log can support, each with what it is for."""
    has_times = "time" in log.roles
    if not (has_times or "session" in log.roles):
        return {}
    return {
        each: PLACEMENTS[each]["where"]
        for each in Placement
        if each not in (own, Placement.USER) and (has_times or each != Placement.SESSION)
    }


def _one_line(value: object) -> str:
    """A line break in a column's name would end the comment that it stands in."""
    return re.sub(r"[\x00-\x1f\x7f]", " ", str(value))
