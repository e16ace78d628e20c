"""A simulated shop, through real nights and real HTTP."""

from contextlib import contextmanager
from datetime import UTC, timedelta

import numpy as np
import polars as pl
import pytest

import recs_core
from recs_core.serving.releases.trials import Trials
from recs_core.serving.service import watching
from tests.shop import START
from tests.workplace import Workplace, serving

pytestmark = pytest.mark.slow

USERS, ITEMS, GROUPS, VISITS, DAYS = 400, 100, 10, 300, 22
SETTINGS = """
suite = "none"
budgets = [10]
generators = {{ EASE = {{}}, MostPopular = {{}} }}
[datasets.shop]
path = "log"
served = "records"
served_window = "1h"
allow_repeats = true
split = {{ kind = "time-cut", horizon = "7d", folds = 1 }}
[release]
to = "served"
{}
"""


def is_in_own_aisle(user, item):
    return item % GROUPS == user % GROUPS


def is_best_seller(user, item):
    return item < GROUPS


class Shop:
    """So far, users have mostly kept to their own aisle. The first of each aisle sells most."""

    def __init__(self, shell, release):
        self.shell, self.day = shell, 0
        self.random = np.random.default_rng(0)
        (shell.folder / "log").mkdir()
        for _ in range(DAYS):
            self.open_for_a_day(self.unaided)
        shell.write("benchmark.toml", SETTINGS.format('retriever = "MostPopular"'))
        self.night()
        shell.write("benchmark.toml", SETTINGS.format(release))
        self.trials = Trials(shell.folder / "served")
        self.versions = {}

    def unaided(self, user, time):
        own = user % GROUPS + GROUPS * self.random.integers(ITEMS // GROUPS)
        return [own if self.random.random() < 0.7 else self.random.integers(GROUPS)]

    def open_for_a_day(self, choose):
        rows = []
        for at, user in enumerate(self.random.choice(USERS, VISITS, replace=False).tolist()):
            time = START + timedelta(self.day + at / VISITS)
            rows += [(user, int(item), time + timedelta(minutes=1)) for item in choose(user, time)]
        log = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
        log.write_csv(self.shell.folder / f"log/{self.day:02}.csv")
        self.day += 1

    def serve_a_day(self, likes):
        """A visitor looks at each place 0.7 times as often as at the one before."""

        def choose(user, time):
            answer = client.retrieve(user_id=user, n=10, now=time.replace(tzinfo=UTC).timestamp())
            self.versions.setdefault(user, []).append(answer.json()["version"] == in_service)
            looks = self.random.random(10) < 0.7 ** np.arange(10)
            items = np.array(answer.json()["item_ids"], int)[looks]
            return [item for item in items if self.random.random() < 0.05 + 0.6 * likes(user, item)]

        with self.service() as client:
            in_service = client.health()["version"]
            self.open_for_a_day(choose)

    @contextmanager
    def service(self):
        folder = self.shell.folder
        with serving(recs_core.http_app(folder / "served", wait=True, log=folder / "records")) as c:
            yield c

    def night(self):
        ended = self.shell("run", "--no-timing")
        return ended.out + ended.err

    def in_service(self):
        return recs_core.load(self.shell.folder / "served").name

    def outcomes(self):
        return [
            row["outcome"] for row in self.shell.sql("FROM history.trials ORDER BY recorded_at")
        ]


def test_a_better_challenger_is_promoted(shell, monkeypatch):
    monkeypatch.setattr(watching, "_POLL_SECONDS", 0.01)
    shop = Shop(shell, 'trial = "interleave"')
    with shop.service() as running:
        assert running.health()["trial"] is None
        assert "EASE goes on trial against MostPopular" in shop.night()
        Workplace.wait_for(lambda: running.health()["trial"], every=0.01)
        assert shop.in_service() == "MostPopular"

        for _ in range(5):
            shop.serve_a_day(is_in_own_aisle)
            printed = shop.night()
            if not shop.trials.open():
                break
        assert "Yes: in an interleaved trial" in printed and "EASE was promoted" in printed
        Workplace.wait_for(lambda: running.health()["retriever"] == "EASE", every=0.01)
        assert running.health()["trial"] is None
    assert shop.outcomes() == ["open", "promoted"]
    assert "EASE was promoted" in (shell.folder / "results/report.html").read_text()
    assert shell.sql("SELECT verdict FROM live_trials") == [{"verdict": "pays"}]


def test_one_that_wins_the_backtest_and_loses_live_is_withdrawn_and_waits(shell):
    shop = Shop(shell, 'trial = "split"')
    shop.night()
    fitted = []
    shop.serve_a_day(lambda user, item: 0.3)
    assert "Not clear: in a split trial" in shop.night()
    while shop.trials.open() and len(fitted) < 5:
        fitted.append(recs_core.load(shop.trials.challenger_folder).data_until)
        shop.serve_a_day(is_best_seller)
        printed = shop.night()
    assert fitted[0].day == (START + timedelta(DAYS)).day  # the challenger is refitted too
    assert "No: in a split trial" in printed and "EASE was withdrawn, since it lost" in printed
    assert all(len(set(own)) == 1 for own in shop.versions.values())  # each kept their arm

    assert "EASE did not win its last trial" in shop.night()
    assert shell.sql("FROM advice")[0]["retriever"] == "EASE"
    assert (shop.in_service(), shop.outcomes()) == ("MostPopular", ["open", "withdrawn"])
    assert {row["retriever"] for row in shell.sql("FROM live_recall")} == {"EASE", "MostPopular"}


@pytest.mark.long
def test_a_rollback_ends_a_trial_and_so_does_its_time(shell):
    shop = Shop(shell, 'trial = "split"\ntrial_days = 0.5')
    shop.night()
    shell("rollback")
    assert not shop.trials.open() and not shop.trials.challenger_folder.exists()
    shell("run", "--no-timing", "--accept")
    shop.open_for_a_day(shop.unaided)
    assert "`trial_days` ended without a verdict" in shop.night()
    assert shop.outcomes() == ["open", "withdrawn"] * 2 and shop.in_service() == "MostPopular"
