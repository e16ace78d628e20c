import html
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import altair as alt
import pytest

from recs_core.evaluation.metrics import OVER_ALL_LISTS, PER_REQUEST
from recs_core.evaluation.outcomes import WEIGHTED
from recs_core.evaluation.pooling import LIFT
from recs_core.retrieval.generators import GENERATORS
from recs_core.retrieval.merges import MERGES
from warehouse.prose.glossary import KINDS, METRICS
from warehouse.report import script, write_report
from warehouse.report.charts import specifications
from warehouse.storage.database import connect
from warehouse.storage.folder import Folder

pytestmark = pytest.mark.slow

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
def test_it_opens_with_what_to_ship_its_gain_and_its_cost(shop: Folder, form: str) -> None:
    name, recall, low, high, megabytes = one(
        shop,
        "SELECT (retriever, versus.recall, ci_low, ci_high, megabytes) FROM advice JOIN "
        "with_fallback AS versus USING (retriever, budget) "
        "WHERE budget = 20 AND segment = 'everyone'",
    )
    opening = words(shop, form).partition("Its 20 candidates")[2].partition("Why not another")[0]
    assert f"Ship {name}" in words(shop, form).partition("Its 20 candidates")[0][-80:]
    assert opening.startswith(f" for each user hold {recall:.1%} of the items")
    assert f"lies from {100 * low:+.1f} to {100 * high:+.1f} points" in opening
    assert "A request takes" in opening and f"It needs {megabytes:.1f} MB" in opening
    assert (
        "It finds least for" in opening and "Warning: The models saw some of the future" in opening
    )
    assert "Only with care." in opening and not re.search(r"µs|baseline|[+-]0\.\d{3}", opening)
    assert str(one(shop, "SELECT max(recorded_at)::DATE FROM history.runs")) in words(shop, form)


@both_forms
def test_it_asks_a_doubters_questions_in_order_and_keeps_its_caveats(shop, form) -> None:
    text = words(shop, form)
    questions = [
        "week after week?",
        "reach the top ten?",
        "Do merges pay",
        "How was this measured?",
    ]
    assert sorted(questions, key=text.index) == questions
    answers = one(shop, "SELECT list(answer) FROM machine.findings")
    assert len(answers) == 6
    for expected in [
        *answers,
        "not for the number of comparisons",
        "the best on validation rows",
        "12 users without a history",
        "adds and costs",
        "recall over 2 splits",
        "what other users chose soon after",
    ]:
        assert expected in text
    assert "synthetic" not in text
    assert "GroupLens" not in text


@both_forms
def test_each_retriever_has_the_one_verdict_and_the_reason_that_the_decision_recorded(shop, form):
    text = words(shop, form).replace("|", "").replace(" ", "")
    advised = one(shop, "SELECT retriever FROM advice WHERE budget = 20")
    options = "SELECT list((retriever, reason)) FROM options WHERE budget = 20 AND choice IS NULL"
    for name, reason in one(shop, options):
        verdict = "Ship it" if name == advised else "Do not ship"
        row = rf"{re.escape((name + verdict).replace(' ', ''))}[\d.]+%It"
        assert re.search(row + re.escape(reason.replace(" ", "")), text), name
    assert not re.search(
        r"[▲▼]|[>|] ?(pays|loses) ?[<|]", source(shop, form).partition('<script type="module')[0]
    )


def test_the_items_in_most_lists_are_counted_right(shop):
    counted = """SELECT list(n ORDER BY n DESC)[:6] FROM (
        SELECT count(*) AS n FROM candidates SEMI JOIN user_recall USING (user_id)
        WHERE retriever = 'EASE' AND budget = 5 GROUP BY item_id)"""
    published = """SELECT list(round(share * judged_users) ORDER BY rank)
        FROM most_recommended, datasets WHERE retriever = 'EASE' AND budget = 5"""
    assert one(shop, published) == one(shop, counted)


def test_every_kind_of_retriever_and_every_metric_is_explained() -> None:
    assert KINDS.keys() == {*GENERATORS.kinds, *MERGES.kinds}
    assert METRICS.keys() == {
        LIFT,
        WEIGHTED,
        *(m.__name__ for m in [*PER_REQUEST, *OVER_ALL_LISTS]),
    }


def test_a_group_that_does_worse_is_named_on_the_first_screen(altered: Alter) -> None:
    worse = "UPDATE {table} SET delta = -0.25, verdict = 'loses' WHERE segment = 'tail'"
    opening = words(altered(worse, "other_value"), "markdown").partition("Does it hold")[0]
    assert "It is worse than MostPopular for less popular items (-25.0 points)" in opening


def test_every_ticked_item_is_among_those_that_the_user_chose(shop: Folder) -> None:
    query = "SELECT list(DISTINCT item_id ORDER BY item_id) FROM {} WHERE {}"
    held_out = one(shop, query.format("held_out", "user_id IN (SELECT user_id FROM example)"))
    assert one(shop, query.format("example", "list = '(held out)'")) == held_out
    assert set(one(shop, query.format("example", "hit"))) == set(held_out)


@both_forms
def test_one_user_at_one_budget_without_timings(tiny: Folder, form: str) -> None:
    text = words(tiny, form)
    assert "No merge clearly beats" in text
    assert "there is no advice at N = 1: only 1 user is judged" in text
    assert "Nothing is advised" in text.partition("Does it hold")[0]
    assert not re.search(r"\bnan\b|\bNone\b", text)


def test_titles_come_from_the_log_and_an_item_without_one_shows_its_id(tiny: Folder) -> None:
    assert "<li>Strawberry jam</li><li>oil</li>" in source(tiny, "html")


@both_forms
def test_no_datasets(altered: Alter, form: str) -> None:
    assert "No dataset is published" in words(altered("DELETE FROM {table}"), form)


@both_forms
def test_no_merges_and_no_advice(altered: Alter, form: str) -> None:
    altered("DELETE FROM {table} WHERE retriever SIMILAR TO '.*[+].*|Auto|Quota'", "retriever")
    text = words(altered("DELETE FROM {table}", "keep_baseline"), form)
    assert "No merges were compared" in text
    assert "Nothing is advised" in text
    assert "Every merge" not in text


@both_forms
def test_every_dataset_is_covered_and_labelled(altered: Alter, form: str) -> None:
    altered("INSERT INTO {table} SELECT * REPLACE ('ml-1m' AS dataset) FROM {table}")
    folder = altered("UPDATE {table} SET synthetic = dataset = 'shop'", "synthetic")
    altered(
        "INSERT INTO {table} BY NAME SELECT 'shop' AS dataset, 'Warning: this data is synthetic.' "
        "AS note, 'synthetic' AS code, 'caution' AS severity, []::INT[] AS budgets",
        "severity",
    )
    real, _, generated = words(folder, form).partition("GroupLens")
    assert "synthetic" not in real and "Its 20 candidates" in real
    assert "this data is synthetic" in generated


def test_markdown_can_be_published(shop: Folder, altered: Alter) -> None:
    text = source(altered("UPDATE {table} SET hostname = 'secret-host'", "hostname"), "markdown")
    assert text == source(shop, "markdown")
    assert shop.root.parent.name not in text
    assert "owned" not in text  # every title has it
    assert not re.search(r"\d\d:\d\d", text)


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


def test_a_segment_of_the_users_own_may_end_like_one_of_ours(altered: Alter) -> None:
    own = "UPDATE {table} SET segment = 'aisle=Cough & cold', value = 0 WHERE segment = 'tail'"
    assert "It finds least for users" in words(altered(own, "other_value"), "html")
