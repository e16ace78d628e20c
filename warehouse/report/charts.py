"""The charts, as Vega-Lite specifications that hold no data.

The page gives each its rows and its width. Colours are the page's CSS variables, so the charts
follow it into the dark.
"""

from typing import Any

import altair as alt

INK, MUTED, FAINT, RULE = "var(--ink)", "var(--muted)", "var(--faint)", "var(--rule)"
GOOD, BAD = "var(--leader)", "var(--bad)"
ROLES = ["leader", "single", "untuned", "other"]
ROW = alt.Step(20)

BY_ROLE = alt.Color(
    "role:N", scale=alt.Scale(domain=ROLES, range=[f"var(--{r})" for r in ROLES]), legend=None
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
        "labelLimit": 175,
        "labelPadding": 6,
        "titleColor": MUTED,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    "axisQuantitative": {"tickCount": 5},
    "text": {"color": INK},
}


def specifications() -> dict[str, dict[str, Any]]:
    charts = {
        "recall": recall_by_budget(),
        "best_single": deltas("best_single", "_vs_best_single"),
        "best_member": deltas("best_member", ""),
        "trades": gained_and_displaced(),
        "overlap": heatmap("overlap", "generator", "other", "overlap"),
        "latency": recall_against_latency(),
        "segments": heatmap("segments", "retriever", "segment", "recall"),
        "coverage": coverage(),
    }
    # Validation takes longer than all the rest; a test does it instead.
    return {
        name: chart.to_dict(validate=False) | {"config": THEME} for name, chart in charts.items()
    }


def recall_by_budget() -> alt.TopLevelMixin:
    base = _chart("curves").encode(
        x=alt.X("budget:O", title="N, the candidates for each user")
        .axis(labelAngle=0)
        .scale(type="point", padding=0.15),
        y=alt.Y("recall:Q", title="Recall").axis(format=".0%"),
    )
    lines = base.encode(
        color=BY_ROLE,
        detail="retriever:N",
        tooltip=_tooltip("retriever", "recall", "recall_low", "recall_high"),
    )
    rest = lines.transform_filter(alt.datum.role == "other")
    chosen = lines.transform_filter(alt.datum.role != "other")
    popular = base.encode(y="mean(popular_recall):Q")
    return alt.layer(
        rest.mark_line(strokeWidth=1),
        rest.mark_circle(size=14),
        popular.mark_line(color=INK, strokeDash=[5, 4], strokeWidth=1.5),
        popular.mark_circle(color=INK, size=24, opacity=1),
        chosen.mark_line(strokeWidth=2.5),
        chosen.mark_circle(size=55, opacity=1),
        height=300,
    )


def deltas(rival: str, suffix: str) -> alt.TopLevelMixin:
    delta, low, high, verdict = (f"{c}{suffix}" for c in ("delta", "ci_low", "ci_high", "verdict"))
    verdicts = alt.Scale(domain=["pays", "unclear", "loses"], range=[GOOD, FAINT, BAD])
    base = _chart("merges").encode(
        x=alt.X(f"{delta}:Q", title="Difference in recall"),
        y=_names("retriever").axis(grid=True),
        color=alt.Color(f"{verdict}:N", scale=verdicts, legend=None),
        tooltip=[*_tooltip("retriever", delta, low, high), f"{rival}:N", f"{verdict}:N"],
    )
    return alt.layer(
        alt.Chart(alt.InlineData([{}])).mark_rule(color=INK).encode(x=alt.datum(0)),
        base.mark_rule(strokeWidth=2).encode(x=f"{low}:Q", x2=f"{high}:Q"),
        base.mark_circle(size=70, opacity=1),
        height=ROW,
    )


def gained_and_displaced() -> alt.TopLevelMixin:
    base = _chart("merges").encode(
        y=_names("retriever"), tooltip=_tooltip("retriever", "gained", "displaced", "delta")
    )
    return alt.layer(
        base.mark_bar(color=GOOD, opacity=0.7).encode(x=alt.X("gained:Q", title="Recall")),
        base.mark_bar(color=BAD, opacity=0.7)
        .transform_calculate(lost=-alt.datum.displaced)
        .encode(x="lost:Q"),
        base.mark_circle(color=INK, size=45, opacity=1).encode(x="delta:Q"),
        height=ROW,
    )


def heatmap(data: str, row: str, column: str, value: str) -> alt.TopLevelMixin:
    base = _chart(data).encode(
        x=alt.X(f"{column}:N", title=None)
        .sort(field="column", op="min")
        .axis(orient="top", labelAngle=-90, labelLimit=110),
        y=_names(row).sort(field="row", op="min"),
        tooltip=[f"{column}:N", *_tooltip(row, value)],
    )
    return alt.layer(
        base.mark_rect(color=GOOD).encode(
            opacity=alt.Opacity(f"{value}:Q", legend=None).scale(range=[0.03, 0.7], zero=True)
        ),
        base.mark_text(fontSize=alt.expr("width < 300 ? 9 : 11"))
        .transform_calculate(percent=alt.datum[value] * 100)
        .encode(text=alt.Text("percent:Q", format=".0f")),
        height=ROW,
    )


def recall_against_latency() -> alt.TopLevelMixin:
    base = _chart("cells").encode(
        x=alt.X("median_us:Q", title="Microseconds a request (log scale)")
        .scale(type="log", nice=False, padding=20)
        .axis(format=",.0f"),
        y=alt.Y("recall:Q", title="Recall").scale(zero=False, padding=20).axis(format=".1~%"),
        tooltip=_tooltip("retriever", "recall", "median_us"),
    )
    front = base.transform_filter(alt.datum.on_front)
    return alt.layer(
        front.mark_line(color=MUTED, strokeWidth=1, interpolate="step-after"),
        base.mark_circle(size=70, opacity=1).encode(color=BY_ROLE),
        front.mark_point(color=INK, size=110, strokeWidth=1.2, opacity=1),
        height=280,
    )


def coverage() -> alt.TopLevelMixin:
    base = _chart("cells").encode(
        x=alt.X("coverage:Q", title="Share of the catalogue").axis(format=".0%"),
        y=_names("retriever"),
        color=BY_ROLE,
        tooltip=_tooltip("retriever", "coverage", "recall"),
    )
    return alt.layer(base.mark_bar(height=12), height=ROW)


def _chart(data: str) -> alt.Chart:
    return alt.Chart(alt.NamedData(data))


def _names(field: str) -> alt.Y:
    """In the order of the rows, which is the same in every chart: best recall first."""
    return alt.Y(f"{field}:N", title=None, sort=None)


def _tooltip(name: str, *numbers: str) -> list[alt.Tooltip]:
    return [alt.Tooltip(f"{name}:N"), *(alt.Tooltip(f"{n}:Q", format=",.3~f") for n in numbers)]
