import shutil
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, expect, sync_playwright

from warehouse.report import write_report
from warehouse.storage.database import connect

pytestmark = pytest.mark.slow

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    path = next(filter(None, found), None) or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a report offline, and afterwards holds it to no complaint and no other request."""
    complaints, contexts = [], []

    def opened(folder, width=1280, link="", **options):
        contexts.append(
            browser.new_context(viewport={"width": width, "height": 800}, offline=True, **options)
        )
        page, address = contexts[-1].new_page(), write_report(folder).as_uri()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("request", lambda r: r.url.startswith(address) or complaints.append(r.url))
        page.goto(address + link)
        return page

    expect.set_options(timeout=30_000)
    yield opened
    for context in contexts:
        context.close()
    assert complaints == []


@pytest.fixture
def two(altered):
    """The shop, and a copy named `other` in which nothing may be advised at N = 5."""
    altered("INSERT INTO {table} SELECT * REPLACE ('other' AS dataset) FROM {table}")
    return altered("DELETE FROM {table} WHERE dataset = 'other' AND budget = 5", "keep_baseline")


def advised(folder, budget):
    with connect(folder) as db:
        query = "SELECT retriever FROM advice WHERE dataset = 'shop' AND budget = ?"
        return db.execute(query, [budget]).fetchall()[0][0]


def choose(page, name):
    page.get_by_role("radio", name=name, exact=True).check()


def test_the_first_screen_has_the_whole_answer(visit, shop):
    page = visit(shop)
    expect(page.locator("h2:visible")).to_contain_text(f"Ship {advised(shop, 20)}")
    parts = page.locator(".answer:visible").locator(".lead, .meters, .warning, .most").all()
    parts += page.locator(".answer:visible .facts > div").all()[:3]
    assert len(parts) >= 7
    for part in [page.locator("header"), *parts]:
        expect(part).to_be_in_viewport(ratio=1)


def test_the_dataset_and_the_budget_stay_in_view_and_in_the_link(visit, two):
    page = visit(two, link="#dataset=shop&budget=5")
    expect(page.locator(".lead:visible")).to_contain_text("Its 5 candidates")
    page.locator("h3:visible").last.scroll_into_view_if_needed()
    expect(page.locator("header")).to_be_in_viewport(ratio=1)

    choose(page, "other")
    expect(page.locator("h2:visible")).to_have_text("Nothing is advised")
    choose(page, "20")
    assert page.url.endswith("#dataset=other&budget=20")
    page.reload()
    expect(page.locator(".dateline:visible")).to_contain_text("For other, with 20 candidates")


def test_the_controls_work_without_javascript(visit, two):
    page = visit(two, java_script_enabled=False)
    choose(page, "shop")
    choose(page, "5")
    expect(page.locator("h2:visible")).to_contain_text(f"Ship {advised(two, 5)}")
    expect(page.locator(".lead:visible")).to_contain_text("Its 5 candidates")


def test_on_a_phone_a_tap_reads_a_point_and_explains_a_term(visit, hostile_names, hostile):
    page = visit(hostile_names, 390, has_touch=True, is_mobile=True, color_scheme="dark")
    chart = page.locator("[data-chart=costs]:visible")
    chart.locator(".dots_marks > [aria-label^=MostPopular]").tap(force=True)
    expect(chart.locator("output")).to_contain_text("MostPopular has a recall of")

    page.locator(".answer:visible").get_by_role("button", name="points").first.tap()
    expect(page.locator(":popover-open")).to_contain_text("A difference between two")
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    expect(page.locator(".lists li:visible").first).to_contain_text(hostile)
    assert page.evaluate("window.owned") is None


def test_the_keyboard_changes_the_budget_and_reads_a_chart(visit, shop):
    page = visit(shop)
    page.get_by_role("radio", name="20").press("ArrowLeft")
    chart = page.locator("[data-chart=costs]:visible")
    expect(chart.locator("svg")).to_be_visible()
    chart.get_by_role("group").first.press("ArrowRight")
    expect(chart.locator("output")).to_contain_text(f"{advised(shop, 5)} has a recall of")


def test_any_two_retrievers_can_be_set_side_by_side(visit, shop):
    page = visit(shop)
    for card, name in zip(
        page.locator(".lists:visible > div").all()[2:], ["BM25", "EASE"], strict=True
    ):
        card.locator("select").select_option(name)
        with connect(shop) as db:
            titles = db.execute("SELECT title FROM example WHERE list = ? ORDER BY rank", [name])
            expect(card.locator("li")).to_have_text([title for (title,) in titles.fetchall()])


def test_no_table_is_cut_off_on_a_laptop_or_in_print(visit, shop):
    page = visit(shop)
    cut_off = (
        "[...document.querySelectorAll('.scroll')].filter((e) => e.scrollWidth > e.clientWidth)"
    )
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    assert page.evaluate(f"{cut_off}.length") == 0
    page.set_viewport_size({"width": 720, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate(f"{cut_off}.length") == 0
    expect(page.locator(".glossary dt", has_text="held-out rows")).to_be_visible()


def test_at_320_pixels_every_budget_and_verdict_is_whole(visit, altered):
    more = """INSERT INTO {table} SELECT own.* REPLACE (n AS budget)
        FROM {table} own, unnest([50, 100, 200]) t(n) WHERE budget = 5"""
    page = visit(altered(more, "budget"), 320)
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    budgets = page.locator("[aria-label=Budget] label:visible").all()
    verdicts = page.locator("[data-label=verdict]:visible, [data-label='that is']:visible").all()
    assert len(budgets) == 5 and len(verdicts) > 15
    for box in (each.bounding_box() for each in [*budgets, *verdicts]):
        assert 0 <= box["x"] <= box["x"] + box["width"] <= 320


def test_another_budget_keeps_what_is_open_and_what_was_picked(visit, shop):
    page = visit(shop)
    page.locator("summary:visible", has_text="Every merge").click()
    page.locator(".lists:visible select").first.select_option("BM25")
    picked = page.locator(".lists:visible ol").nth(1).inner_text()
    choose(page, "5")
    expect(page.locator("details[open]:visible > summary")).to_have_text(["Every merge"])
    expect(page.locator(".lists:visible select").first).to_have_value("BM25")
    assert page.locator(".lists:visible ol").nth(1).inner_text() == picked


def test_each_cost_stands_on_its_own_name_and_each_budget_shows_its_own_advice(visit, altered):
    folder = altered("UPDATE {table} SET retriever = 'BM25' WHERE budget = 5", "keep_baseline")
    page = visit(folder)
    dots = page.locator("[data-chart=costs]:visible .dots_marks > [aria-label]")
    expect(dots.first).to_be_attached()
    labels = page.locator("[data-chart=costs]:visible .role-axis-label text", has_text="%").all()
    assert len(labels) == dots.count() > 10
    for dot, label in zip(dots.all(), labels, strict=True):
        assert dot.get_attribute("aria-label").startswith(label.text_content().partition(" ")[2])
        assert abs(dot.bounding_box()["y"] - label.bounding_box()["y"]) < 8
    by_budget = page.locator("[data-chart=budgets] .dots_marks > [fill='var(--advised)']")
    expect(by_budget).to_have_count(2)
    named = [each.get_attribute("aria-label").partition(" has")[0] for each in by_budget.all()]
    assert named == ["BM25", advised(folder, 20)]


def test_several_datasets_open_with_a_table_and_a_link_to_an_absent_one_says_so(visit, two):
    page = visit(two, link="#dataset=gone")
    expect(page.locator("#absent")).to_contain_text("no dataset named gone")
    expect(page.locator("h2:visible")).to_have_count(0)
    expect(page.locator(".overview")).to_be_in_viewport(ratio=1)
    expect(page.locator(".overview tr", has_text="shop")).to_contain_text(advised(two, 20))
    page.get_by_role("link", name="shop").click()
    expect(page.locator(".dateline:visible")).to_contain_text("For shop")
    expect(page.locator("#absent")).to_be_hidden()
