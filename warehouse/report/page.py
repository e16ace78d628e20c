"""Rendering. The words are written once, in templates/; each form supplies the layout."""

import re
from functools import cache
from pathlib import Path
from zlib import crc32

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from warehouse.prose import grids
from warehouse.prose.glossary import WARNINGS
from warehouse.prose.plain_text import escape_markdown
from warehouse.report import chart_data, tables
from warehouse.report.results import ReportData
from warehouse.report.script import chart_script
from warehouse.report.view import View


def render(datasets: list[ReportData], form: str) -> str:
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
    environment.globals.update(form=form, View=View, chart_script=chart_script)
    environment.globals.update(grids=grids, tables=tables, chart_data=chart_data, WARNINGS=WARNINGS)
    environment.filters.update(
        count=lambda value: f"{value:,}",
        moment=grids.moment,
        number=grids.number,
        percent=grids.percent,
        share=grids.share,
        one_line=lambda markup: Markup(" ".join(markup.split())),
        split_at=_split_at,
        term_id=_term_id,
    )
    return environment


def _as_markdown(value: object) -> Markup:
    """Autoescaping, by Markdown's rules."""
    return value if isinstance(value, Markup) else Markup(escape_markdown(str(value)))


def _split_at(text: str, names: list[str]) -> list[str]:
    """The text in pieces, with each of these names as a piece of its own."""
    either = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.split(rf"(?<![\w+-])({either})(?![\w+-])", text)


def _term_id(name: str, results: ReportData) -> str:
    return f"t{crc32(repr((results.about['dataset'], name)).encode()):x}"
