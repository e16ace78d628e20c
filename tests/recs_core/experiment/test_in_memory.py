import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from recs_core import InputError, benchmark
from recs_core.experiment.benchmark import describe_experiment
from recs_core.experiment.in_memory import InMemory
from recs_core.experiment.method import Method
from recs_core.experiment.stage import Lazy
from tests.inside import models_of, plans_of, split_of

FINGERPRINT = """
import hashlib, recs_core
from recs_core.reading.demo import Demo

results = recs_core.benchmark(
    Demo(users=300, items=700, rows=9000).log(),
    budgets=[20],
    generators={"ALS": {"factors": 8}, "NextItem": {}, "CoVisitation": {}},
    merges=[{"method": "learned", "members": ["ALS", "NextItem"], "depth": 30}],
)
digest = hashlib.sha256(repr((results.metrics.rows(), results.deltas.rows())).encode())
for name in results.recall["retriever"]:
    retriever = results.retriever(name)
    for user in range(0, 300, 10):
        found = retriever.retrieve(user, 20)
        digest.update(repr(found.item_ids).encode() + found.scores.tobytes())
print(digest.hexdigest())
"""


def test_other_held_out_items_change_no_model_setting_or_plan(demo, full, full_suite):
    """Lists follow from these and the train rows alone."""
    split = split_of(full)
    others = np.random.default_rng(0).permutation(split.held_out.n_items).astype(np.int32)
    swapped = replace(split, held_out=replace(split.held_out, items=others[split.held_out.items]))
    method = Method(describe_experiment(demo, {"split": "cold-start", **full_suite}))
    fold = replace(full.benchmarked.fold, split=Lazy.of(swapped))
    again = InMemory(method.split, given={"split": fold})
    assert not again[method.first.evaluation].tables.recall["recall"].equals(full.recall["recall"])
    assert again[method.first.resolved].retrievers == full.benchmarked.resolved.retrievers
    for name, model in models_of(full).items():
        refitted = again[method.first.models[name]].model.load()
        assert refitted.generator == model.generator
        np.testing.assert_equal(refitted.arrays, model.arrays)


def test_auto_is_a_single_generator_when_no_merge_beats_it(demo):
    results = benchmark(
        demo,
        suite="none",
        budgets=[10],
        generators={"EASE": {}, "Twin": {"kind": "EASE"}, "MostPopular": {"conceal_top": 90}},
        merges=[{"members": ["EASE", "Twin"]}, {"method": "auto"}],
    )
    assert plans_of(results)["Auto"][10] == plans_of(results)["EASE"][10].with_fallback(
        "MostPopular"
    )
    assert results.deltas.filter(retriever="Auto")["delta", "verdict"].row(0) == (0, "unclear")


def test_pandas_and_shuffled_rows_give_the_tables_of_polars(demo):
    settings = {"suite": "reference", "split": "time-cut", "budgets": [5]}
    expected = benchmark(demo, **settings)
    frame = demo.sample(fraction=1, shuffle=True, seed=0).to_pandas()
    got = benchmark(frame.rename(columns={"user": "who"}), user="who", **settings)
    assert len(got.recall) == 15
    assert got.metrics.equals(expected.metrics)
    assert got.deltas.equals(expected.deltas)


def test_blocks_of_users_add_up(demo, monkeypatch):
    whole = benchmark(demo, suite="reference", budgets=[5], split="cold-start")
    monkeypatch.setattr(
        "recs_core.splits.splitter.BLOCK_REQUESTS", 31
    )  # the last holds only cold users
    blocks = benchmark(demo, suite="reference", budgets=[5], split="cold-start")
    assert_frame_equal(blocks.metrics, whole.metrics)
    assert_frame_equal(blocks.recall, whole.recall)


def test_a_suite_without_merges_has_no_deltas(demo):
    results = benchmark(demo, suite="none", budgets=[5], generators={"EASE": {"tune": True}})
    assert (len(results.recall), len(results.deltas)) == (1, 0)
    with pytest.raises(InputError, match="Did you mean 'EASE'"):
        results.retriever("ease")


@pytest.mark.parametrize("timed", [True, False])
def test_the_full_suite_runs_on_a_handful_of_rows_with_repeats(log, timed):
    rows = log(u1="a b c a d e f g", u2="a b c d b f g h", u3="c d").to_rows()
    results = benchmark(
        rows if timed else rows.drop("time"),
        suite="full",
        budgets=[10],
        allow_repeats=True,
        split={"kind": "time-cut" if timed else "random", "share": 0.4},
    )
    assert {"BuyAgain", "Auto"} <= set(results.recall["retriever"])
    assert set(results.deltas["verdict"]) == {"unclear"}


def test_a_repeat_is_another_split_and_always_the_same_one(demo):
    experiment = describe_experiment(demo, {"budgets": [5], "split": "random"})
    method = Method(replace(experiment, repeats=2))
    once, twice = (InMemory(method.split)[method.repeats] for _ in range(2))
    first, again, second = (
        table.filter(repeat=k)["recall"] for table, k in [(once, 1), (twice, 1), (once, 2)]
    )
    assert first.equals(again)
    assert not first.equals(second)


@pytest.mark.slow
@pytest.mark.long
def test_one_and_two_threads_give_the_same_bits(pytestconfig):
    def fingerprint(threads):
        env = os.environ | {"NUMBA_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": threads}
        command = [sys.executable, "-c", FINGERPRINT]
        return subprocess.check_output(command, env=env, cwd=pytestconfig.rootpath)

    assert fingerprint("1") == fingerprint("2")


def test_a_learned_merge_that_drops_most_popular_still_serves_it_to_strangers(events):
    merge = {"members": ["EASE", "MostPopular"], "method": "quota", "max_members": 1, "name": "Q"}
    generators = {"EASE": {}, "MostPopular": {}}
    results = benchmark(
        events,
        split={"share": 0.3},
        suite="none",
        budgets=[5],
        generators=generators,
        merges=[merge],
    )
    quota, popular = results.retriever("Q"), results.retriever("MostPopular")
    assert quota.retrieve("stranger", 5).item_ids == popular.retrieve("stranger", 5).item_ids
    assert quota.retrieve(17.0, 5).item_ids == quota.retrieve("17", 5).item_ids
