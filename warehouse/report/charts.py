"""The charts, as Vega-Lite specifications that hold no data.

The page gives each its points and its width. Colours are the page's CSS variables, so the charts
follow it into the dark.
"""

from typing import Any

import altair as alt

INK, MUTED, RULE = "var(--ink)", "var(--muted)", "var(--rule)"
ROLES = {"advised": "advised", "baseline": "baseline", "best generator": "single", "other": "other"}
BY_ROLE = alt.Color("role:N", legend=None).scale(
    domain=[*ROLES], range=[f"var(--{colour})" for colour in ROLES.values()]
)
THEME = {
    "background": "transparent",
    "font": "system-ui, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "domain": False,
        "ticks": False,
        "gridColor": RULE,
        "labelColor": MUTED,
        "labelFontSize": 12,
        "labelPadding": 6,
        "labelSeparation": 8,
        "titleColor": MUTED,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    "axisQuantitative": {"tickCount": 5},
}


def specifications() -> dict[str, dict[str, Any]]:
    charts = {
        "folds": lines("The first day of the period"),
        "budgets": lines("Candidates in each list"),
        "costs": times_by_recall(),
    }
    # Validation takes longer than all the rest; a test does it instead.
    return {
        name: chart.to_dict(validate=False) | {"config": THEME} for name, chart in charts.items()
    }


def lines(title: str) -> alt.TopLevelMixin:
    x = alt.X("x:O", title=title, sort=None).scale(type="point", padding=0.4)
    y = alt.Y("y:Q", title="Recall").axis(format="%")
    base = _points(x.axis(labelAngle=0, labelOverlap=True), y)
    line = base.mark_line(strokeWidth=2.5, aria=False).encode(color=BY_ROLE)
    return _chart(base, line, height=220)


def times_by_recall() -> alt.TopLevelMixin:
    x = alt.X("x:Q", title="Milliseconds (log scale)").scale(type="log", nice=False, padding=16)
    y = alt.Y("y:N", title=None, sort=None).scale(type="point", padding=0.5)
    names = y.axis(grid=True, labelColor=INK, labelSeparation=0)
    return _chart(_points(x.axis(format="~g", orient="top"), names), height=alt.Step(22))


def _points(x: alt.X, y: alt.Y) -> alt.Chart:
    return alt.Chart(alt.NamedData("points")).encode(x=x, y=y)


def _chart(base: alt.Chart, *under: alt.Chart, height: int | alt.Step) -> alt.TopLevelMixin:
    """The page sets `picked` to the text of the point that a reader asks about."""
    picked = alt.param(name="picked", value="")
    dots = base.mark_circle(size=90, opacity=1).encode(color=BY_ROLE, description="text:N")
    ring = base.mark_point(size=220, color=INK, aria=False).encode(
        opacity=alt.condition(alt.datum.text == picked, alt.value(1), alt.value(0))
    )
    layers = (*under, dots.properties(name="dots"), ring)
    return alt.layer(*layers, height=height).add_params(picked)
