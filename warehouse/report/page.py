"""Rendering. The words are written once, in templates/; each form supplies the layout."""

import json
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from warehouse import grids
from warehouse.report import tables
from warehouse.report.chart_data import chart_data
from warehouse.report.results import Results, at
from warehouse.report.script import chart_script


def render(datasets: list[Results], form: str) -> str:
    page = _environment(form).get_template(f"{form}/page.jinja")
    return page.render(datasets=datasets).strip() + "\n"


@cache
def _environment(form: str) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        finalize=_as_markdown if form == "markdown" else None,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        form=form, grids=grids, tables=tables, chart_data=chart_data, chart_script=chart_script
    )
    environment.filters.update(
        at=at,
        count=lambda value: f"{value:,}",
        from_json=json.loads,
        listed=_listed,
        number=grids.number,
        one_line=lambda markup: Markup(" ".join(markup.split())),
        percent=tables.percent,
        signed=tables.signed,
    )
    return environment


def _as_markdown(value: object) -> Markup:
    """Autoescaping, by Markdown's rules."""
    return value if isinstance(value, Markup) else Markup(grids.escape_markdown(str(value)))


def _listed(values: list[object]) -> str:
    *most, last = map(str, values)
    return f"{', '.join(most)} and {last}" if most else last
