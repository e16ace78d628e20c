"""What the report says of each retriever, held to the warehouse's verdicts."""

import re
from collections import Counter

import duckdb
import numpy as np
import polars as pl
import pytest

from recs_core.comparison import views
from tests.recs_core.decision.conftest import N, _simulate, scenarios  # noqa: F401
from warehouse.prose.advice import Advice
from warehouse.prose.answer import Answer
from warehouse.prose.verdicts import against_generators
from warehouse.storage.schema import create_schema

CLAIMS = {
    r"^It clearly beats ([\w+]+), by": "pays",
    r"is clearly behind ([\w+]+), at": "loses",
    r"leads ([\w+]+) by [^,]*, but not clearly": "unclear",
}


@pytest.fixture(scope="module")
def hollow():
    """The merge beats both of its members, and trails C."""
    chances = {"Base": 0.1, "A": 0.2, "B": 0.2, "C": 0.45, "A+B": 0.3}
    return _simulate(np.random.default_rng(1), chances)


@pytest.fixture(scope="module")
def db(scenarios, hollow):  # noqa: F811
    create_schema(db := duckdb.connect(), [])
    made = {"hollow": hollow} | {f"d{at}": each for at, each in enumerate(scenarios[::14])}
    for name, each in made.items():
        about = each.settings.model_dump() | {
            "placement": "user",
            "folds": each.comparisons["folds"][0],
        }
        tables = {
            "datasets": pl.DataFrame([about]),
            "comparisons": each.comparisons.with_columns(variant=pl.lit("with_fallback")),
            "options": each.options.join(each.decided.reasons, views.CELL),
            "advice": each.decided.advice,
        }
        for table, rows in tables.items():
            db.register("rows", rows.with_columns(dataset=pl.lit(name)).to_arrow())
            db.execute(f"INSERT INTO {table} BY NAME FROM rows")
    return db


def test_no_sentence_disagrees_with_a_comparison_and_only_the_advice_is_shipped(db):
    seen = Counter()
    for (dataset,) in db.sql("SELECT dataset FROM datasets").fetchall():
        query = "SELECT retriever, other, verdict FROM advice_comparisons WHERE dataset = ? AND "
        rows = db.execute(query + "segment = 'everyone'", [dataset]).fetchall()
        verdicts = {(name, other): verdict for name, other, verdict in rows}
        rows = db.execute(query + "best_of_members > 0", [dataset]).fetchall()
        beat_members = {name for name, _, verdict in rows if verdict == "pays"}

        advice = Advice.read(db, dataset)
        _, *said = advice.verdicts(N)
        assert len(said) == len({name for name, *_ in said}) == 5
        shipped = [name for name, verdict, *_ in said if verdict in ("Ship it", "Keep it")]
        assert shipped == [cell["retriever"] for cell in advice.cells]
        for name, _, _, why in said:
            for claim, verdict in CLAIMS.items():
                for other in re.findall(claim, why):
                    assert verdicts[name, other] == verdict, why
                    seen[verdict] += 1
            for rival in re.findall(r"gives way to ([\w+]+), which clearly beats", why):
                assert verdicts[name, rival] == "loses", why
            assert name in beat_members or "beats its own members" not in why
        for answer in Answer.by_budget(advice).values():
            is_clear = verdicts[answer.name, "Base"] == "pays"
            assert answer.sureness().startswith("The gain is clear") == is_clear
    assert seen.keys() == {"pays", "loses", "unclear"}


def test_a_merge_that_beats_its_members_and_trails_another_generator_is_called_just_that(db):
    said = {name: (verdict, why) for name, verdict, _, why in Advice.read(db, "hollow").verdicts(N)}
    assert said["C"][0] == "Ship it" and said["A+B"][0] == "Do not ship"
    assert said["A+B"][1].startswith("It beats its own members, but gives way to C, which clearly")
    merge = {"best_member": "A", "verdict": "pays", "best_single": "C"}
    assert against_generators(merge | {"verdict_vs_best_single": "loses"}) == (
        "It clearly beats its best member, A, "
        "but it is clearly behind the best single generator, C."
    )
