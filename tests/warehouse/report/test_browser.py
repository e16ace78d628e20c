import shutil
from collections.abc import Iterator
from typing import Literal

import pytest
from playwright.sync_api import Browser, expect, sync_playwright

from warehouse.folder import Folder
from warehouse.report import write_report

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


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (360, "dark")])
def test_the_page_draws_itself_alone(
    browser: Browser,
    hostile_names: Folder,
    hostile: str,
    width: int,
    scheme: Literal["light", "dark"],
) -> None:
    address = write_report(hostile_names).as_uri()
    page = browser.new_page(
        viewport={"width": width, "height": 800}, color_scheme=scheme, offline=True
    )
    page.set_default_timeout(15_000)
    complaints: list[str] = []
    requests: list[str] = []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    page.wait_for_selector("article[aria-busy=false]")

    charts = page.locator("[data-chart]").all()
    assert len(charts) == 8
    for chart in charts:
        assert chart.locator(".role-mark > *").count() > 5

    coverage = page.locator("[data-chart=coverage]")
    before = coverage.inner_html()
    page.locator(".budgets label").first.click()
    expect(page.locator("section > [data-budget='5']").first).to_be_visible()
    page.wait_for_selector("article[aria-busy=false]")
    assert coverage.inner_html() != before

    coverage.locator(".role-mark > [aria-label*=owned]").hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text(hostile)
    expect(page.locator(".lists li").first).to_contain_text(hostile)
    assert page.evaluate("window.owned") is None

    page.mouse.move(0, 0)
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert complaints == []
    assert requests == [address]
