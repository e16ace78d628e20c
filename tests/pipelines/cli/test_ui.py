"""`recs-bench ui` in a real browser."""

import re
import shutil
import signal
import time

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from recs_core.reading.demo import Demo
from warehouse.prose.advice import read_advice

pytestmark = pytest.mark.slow

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
PATIENCE_MS = 300_000
RUNS = "{ runsOrError { ... on Runs { results { id } } } }"


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.set_default_timeout(PATIENCE_MS)
        yield page
        browser.close()


def stale_assets(workplace):
    nodes = workplace.graphql("{ assetNodes { assetKey { path } staleStatus } }")["assetNodes"]
    return {"/".join(n["assetKey"]["path"][1:]) for n in nodes if n["staleStatus"] != "FRESH"}


def test_materialize_all_fills_the_warehouse_and_edits_then_show_as_stale(empty, page):
    (empty.path / "assets").mkdir()
    (empty.path / "assets" / "__init__.py").write_text("raise ImportError('not ours')")
    log, shop = empty.path / "shop.csv", {"shop": {"path": "shop.csv", "split": "time-cut"}}
    rows = Demo(users=80, items=100, rows=1500).log()
    rows.write_csv(log)
    empty.configure(datasets=shop)
    ui = empty.start_ui()
    page.goto(re.search(r"Report: +(\S+)", ui.output())[1])
    expect(page.get_by_text("No dataset is published yet")).to_be_visible()

    def ours_alone(route):
        is_ours = route.request.url.startswith(f"{empty.ui_address}/")
        route.continue_() if is_ours else route.abort()

    page.route("**/*", ours_alone)
    page.goto(f"{empty.ui_address}/asset-groups")
    page.get_by_role("button", name="Materialize all").click()

    def launched():
        page.wait_for_timeout(500)  # the page's requests are routed only while Playwright waits
        return empty.graphql(RUNS)["runsOrError"]["results"]

    (run,) = empty.wait_for(launched, every=0)
    page.goto(f"{empty.ui_address}/runs/{run['id']}")
    status = page.get_by_text("Success", exact=True).or_(page.get_by_text("Failure", exact=True))
    expect(status.first).to_have_text("Success", timeout=PATIENCE_MS)
    page.goto(f"{empty.ui_address}/assets/shop/advice")
    summary = read_advice(empty.folder, "shop").summary()
    expect(page.get_by_text(summary)).to_be_visible(timeout=PATIENCE_MS)
    page.unroute("**/*")
    page.goto(page.get_by_role("link", name="Open the report").get_attribute("href"))
    expect(page.locator(".dateline:visible")).to_contain_text("For shop")
    page.close()

    assert empty.query("SELECT DISTINCT dataset, trigger FROM recall, history.runs") == [
        ("shop", "ui")
    ]
    assert empty.query("SELECT count(*) FROM machine.latency") == [(6,)]
    assert stale_assets(empty) == set()

    empty.set_l2(7, datasets=shop)
    stale = empty.wait_for(lambda: stale_assets(empty))
    assert {"models/EASE", "metrics", "published", "advice", "report"} <= stale
    assert not {"raw", "models/ItemKNN"} & stale
    empty.wait_for(lambda: "out of date, from shop/models/EASE on" in ui.output())
    rows.head(1400).write_csv(log)
    empty.wait_for(lambda: "raw" in stale_assets(empty))

    servers = psutil.Process(ui.pid).children(recursive=True)
    ui.send_signal(signal.SIGTERM)
    assert empty.finish(ui) == 0
    empty.wait_for(lambda: not any(map(is_alive, servers)))


@pytest.mark.long
def test_settings_that_appear_break_and_are_mended_are_followed(new_workplace):
    workplace = new_workplace("a [b]")
    settings = workplace.path / "benchmark.toml"
    sound = settings.read_text()
    settings.unlink()
    ui = workplace.start_ui()

    def shows(name):
        nodes = workplace.graphql("{ assetNodes { assetKey { path } description } }")["assetNodes"]
        return [node["description"] for node in nodes if node["assetKey"]["path"][0] == name]

    assert shows("ml-100k")
    assert (
        "max_concurrent_runs: 1" in workplace.graphql("{ instance { info } }")["instance"]["info"]
    )
    settings.write_text(sound)
    workplace.wait_for(lambda: shows("demo"))
    settings.write_text(sound.replace("budgets", "budget"))
    (message,) = workplace.wait_for(lambda: shows("settings_error"))
    assert "Did you mean 'budgets'" in message and "Did you mean 'budgets'" in ui.output()
    settings.write_text(f'{sound}\n[release]\nto = "~served"')
    workplace.wait_for(lambda: "home folder that does not exist" in str(shows("settings_error")))
    settings.write_text(sound)
    workplace.wait_for(lambda: shows("demo"))

    # As on Windows, where stopping a process kills it before it can stop those that it started.
    (server,) = psutil.Process(ui.pid).children()
    started = server.children(recursive=True)
    server.suspend()
    for process in started:
        process.suspend()
    ui.send_signal(signal.SIGTERM)
    time.sleep(1)
    server.kill()
    assert workplace.finish(ui) == 0
    workplace.wait_for(lambda: not any(map(is_alive, started)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
