import shutil
from collections.abc import Iterator
from itertools import combinations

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
    parts = page.locator(".answer:visible").locator(".lead, .meters, .facts > div, .warning").all()
    assert len(parts) >= 6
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
    expect(page.locator(".dateline:visible")).to_contain_text("For other, with a budget of 20.")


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

    labels = chart.locator(".mark-text.role-mark text:not([opacity='0'])").all()
    boxes = [label.bounding_box() for label in labels]
    assert len(boxes) > 2 and not any(overlap(*pair) for pair in combinations(boxes, 2))

    page.locator(".answer:visible").get_by_role("button", name="recall").tap()
    expect(page.locator(":popover-open")).to_contain_text("The share of the items")
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    expect(page.locator(".lists li:visible").first).to_contain_text(hostile)
    assert page.evaluate("window.owned") is None


def overlap(a, b):
    """By more than the padding around a line of text."""
    sides = [("x", "width"), ("y", "height")]
    return all(min(a[at] + a[n], b[at] + b[n]) - max(a[at], b[at]) > 4 for at, n in sides)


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
