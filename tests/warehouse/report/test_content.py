import html
import json
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import altair as alt
import pytest

from warehouse.database import connect
from warehouse.folder import Folder
from warehouse.report import script, write_report
from warehouse.report.charts import specifications

Alter = Callable[..., Folder]
both_forms = pytest.mark.parametrize("form", ["html", "markdown"])


def source(folder: Folder, form: str) -> str:
    return write_report(folder, form).read_text("utf-8")


def words(folder: Folder, form: str) -> str:
    """What a reader sees, on one line."""
    bare = re.sub(r"<(script|style).*?</\1>|<[^>]*>|\*\*|\\", "", source(folder, form), flags=re.S)
    return " ".join(html.unescape(bare).split())


def one(folder: Folder, query: str) -> Any:
    with connect(folder) as db:
        return db.execute(query).fetchall()[0][0]


@both_forms
def test_it_opens_with_the_advice_popularity_and_what_auto_gains(shop: Folder, form: str) -> None:
    at_20 = "SELECT max(recall) FROM recall JOIN retrievers USING (retriever) WHERE budget = 20 AND"
    auto = one(shop, f"{at_20} retriever = 'Auto'")
    popular = one(shop, f"{at_20} retriever = 'MostPopular'")
    untuned = one(shop, f"{at_20} NOT tuned")
    opening = words(shop, form).partition("What to ship")[0]
    name, recall = one(shop, "SELECT (retriever, recall) FROM advice WHERE budget = 20")
    assert f"Given 20 picks for each user, {name} finds {recall:.0%}" in opening
    assert "Against the baseline, MostPopular: ship" in opening
    assert float(re.findall(r"popular items finds ([\d.]+)%", opening)[0]) == pytest.approx(
        100 * popular, abs=0.5
    )
    assert f"{auto:.3f} for Auto, against {untuned:.3f} for" in opening
    assert "best single generator" in opening
    assert f"about {one(shop, 'SELECT detectable_delta FROM datasets'):.3f}" in opening


@both_forms
def test_it_has_six_findings_and_its_caveats(shop: Folder, form: str) -> None:
    text = words(shop, form)
    answers = one(shop, "SELECT list(answer) FROM machine.findings")
    assert len(answers) == 6
    for expected in [
        *answers,
        "intervals are not corrected",
        "of the best on validation rows",
        "unjudged users (12, of whom 12 cold)",
        "What each member adds and costs",
        "recall over 2 splits",
        "Recall against latency",
    ]:
        assert expected in text
    assert "synthetic" not in text
    assert "GroupLens" not in text


@both_forms
def test_one_user_at_one_budget_without_timings(tiny: Folder, form: str) -> None:
    text = words(tiny, form)
    assert re.search(r"Given 1 pick for each user, \S+ finds 50%", text)
    assert "With one judged user" in text
    assert "No merge clearly beats" in text
    assert "there is no advice at N = 1: only 1 user is judged" in text
    assert "Nothing is advised" in text.partition("What to ship")[2].partition("Findings")[0]
    assert not re.search(r"latency|µs|\bnan\b|\bNone\b", text)


def test_items_without_titles_show_their_ids(tiny: Folder) -> None:
    assert '<li class="hit">jam</li>' in source(tiny, "html")


def test_chart_data_is_strict_json(tiny: Folder) -> None:
    (data,) = re.findall(r'<script type="application/json">(.*?)</script>', source(tiny, "html"))
    assert json.loads(data, parse_constant=pytest.fail)["cells"][0]["recall_low"] is None


@both_forms
def test_no_datasets(altered: Alter, form: str) -> None:
    assert "No dataset is published" in words(altered("DELETE FROM {table}"), form)


@both_forms
def test_no_merges_and_no_advice(altered: Alter, form: str) -> None:
    altered("DELETE FROM {table} WHERE retriever SIMILAR TO '.*[+].*|Auto|Quota'", "retriever")
    text = words(altered("UPDATE {table} SET allowed = false", "shortlisted"), form)
    assert "No merges were compared" in text
    assert "Nothing is advised" in text
    assert "Gained against displaced" not in text


@both_forms
def test_every_dataset_is_covered_and_labelled(altered: Alter, form: str) -> None:
    altered("UPDATE {table} SET synthetic = true", "synthetic")
    altered("INSERT INTO {table} SELECT * REPLACE ('ml-1m' AS dataset) FROM {table}")
    folder = altered("UPDATE {table} SET synthetic = dataset = 'shop'", "synthetic")
    _, real, generated = words(folder, form).split("Given 20 picks")
    assert "synthetic" not in real
    assert "This data is synthetic" in generated
    assert "GroupLens" in generated.rpartition("Method")[2]


def test_markdown_can_be_published(shop: Folder, altered: Alter) -> None:
    text = source(altered("UPDATE {table} SET hostname = 'secret-host'", "hostname"), "markdown")
    assert text == source(shop, "markdown")
    assert shop.root.parent.name not in text
    assert "owned" not in text  # every title has it
    assert not re.search(r"\d\d:\d\d|\d{4}-\d\d-\d\d", text)


def test_hostile_text_stays_text_in_html(hostile_names: Folder, hostile: str) -> None:
    page = source(hostile_names, "html")
    assert "<script>window.owned" not in page
    assert "<img src=x" not in page
    assert f"User {hostile} has" in words(hostile_names, "html")


def test_hostile_text_stays_text_in_markdown(hostile_names: Folder) -> None:
    text = source(hostile_names, "markdown")
    assert set(re.findall(r"</?([^\s>]+)", text)) == {"details", "summary"}
    assert "[c](d)" not in text
    assert r"a\|b \[c\](d)" in text
    for table in re.findall(r"(?:^\|.*\n)+", text, flags=re.M):
        assert len({len(re.findall(r"(?<!\\)\|", row)) for row in table.splitlines()}) == 1


def test_charts_are_valid_vega_lite() -> None:
    for specification in specifications().values():
        alt.LayerChart.validate(specification)


def test_the_script_is_made_once_and_needs_no_cache(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(script, "_make", iter(["first", "second"]).__next__)
    monkeypatch.setenv("RECS_BENCH_CACHE", str(tmp_path))
    assert [script.chart_script(), script.chart_script()] == ["first", "first"]
    (tmp_path / "file").touch()
    monkeypatch.setenv("RECS_BENCH_CACHE", str(tmp_path / "file"))
    assert script.chart_script() == "second"


def test_importing_the_package_loads_no_library() -> None:
    check = "import sys, warehouse.report; assert not {'altair', 'duckdb'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
