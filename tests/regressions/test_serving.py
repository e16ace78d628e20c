"""Exports and requests."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

from recs_core import InputError, benchmark, load, save

COUNTING = """
    made = 0

    def __init__(self):
        Own.made += 1

    def fit(self, train):
        return {"scores": train.popularity}

    def score(self, model, users):
        return np.tile(model["scores"] + Own.made, (users.n_users, 1))
"""
FORKING = """
import os, signal, sys, polars as pl, recs_core

pl.DataFrame({"a": range(100_000)}).group_by("a").len()  # starts the threads that a child lacks
if not os.fork():
    signal.alarm(100)
    for folder in sys.argv[1:]:
        retrieve = recs_core.load(folder).retrieve
        answers = retrieve("7", 3), retrieve("7", 3, history=["3"], eligible=["4", "5", "6"])
        print(len(answers[0].item_ids), flush=True)
    os._exit(0)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.fixture(scope="module")
def results(events):
    merges = [{"method": "learned", "members": ["EASE", "ItemKNN"], "name": "Learned", "depth": 20}]
    generators = {"EASE": {}, "ItemKNN": {}, "ALS": {"factors": 4}}
    return benchmark(events, suite="none", budgets=[10], generators=generators, merges=merges)


@pytest.fixture(scope="module")
def two(results, events):
    """Two retrievers of one name, and so with files of the same names."""
    other = benchmark(events.head(1200), suite="none", budgets=[10], generators={"EASE": {}})
    return results.retriever("EASE"), other.retriever("EASE")


def answer(retriever):
    return retriever.retrieve("7", 10).scores.tolist()


def test_a_load_during_a_save_gets_the_old_retriever_or_the_new(two, tmp_path):
    save(two[0], folder := tmp_path / "export")
    with ThreadPoolExecutor(2) as threads:
        saves = [threads.submit(lambda r=r: [save(r, folder) for _ in range(30)]) for r in two]
        answers = []
        while not all(saving.done() for saving in saves):
            answers.append(answer(load(folder)))
        for saving in saves:
            saving.result()
    assert len(answers) > 10
    assert all(each in map(answer, two) for each in answers)


def test_a_save_that_stops_at_any_step_leaves_the_old_retriever_or_the_new(
    two, tmp_path, monkeypatch
):
    class Killed(BaseException):
        pass

    def stopping(function):
        """Once killed, a process changes nothing more, and so cannot tidy up."""

        def call(*arguments, **options):
            if next(steps) >= last:
                raise Killed
            return function(*arguments, **options)

        return call

    found = []
    for last in range(24):
        save(two[0], folder := tmp_path / str(last))
        steps = count()
        with monkeypatch.context() as patched, suppress(Killed):
            for name in ("rename", "replace", "unlink", "rmdir"):
                patched.setattr(os, name, stopping(getattr(os, name)))
            save(two[1], folder)
        found.append([*map(answer, two)].index(answer(load(folder))))
        save(two[1], folder)
        assert len(list(folder.glob("*.npz"))) == 2
    assert found == sorted(found) and set(found) == {0, 1}


def test_an_export_loads_and_serves_in_a_forked_worker(results, events, own, tmp_path):
    custom = benchmark(events, suite="none", budgets=[10], generators={"Own": own(COUNTING)})
    retrievers = [results.retriever("Learned"), results.retriever("ALS"), custom.retriever("Own")]
    for retriever in retrievers:
        save(retriever, tmp_path / retriever.name)
    command = [sys.executable, "-c", FORKING, *(tmp_path / each.name for each in retrievers)]
    assert subprocess.check_output(command).split() == [b"3"] * 3


def test_a_loaded_generator_of_ones_own_is_read_and_constructed_once(events, own, tmp_path):
    results = benchmark(events, suite="none", budgets=[10], generators={"Own": own(COUNTING)})
    save(results.retriever("Own"), tmp_path / "export")
    loaded = load(tmp_path / "export")
    before = loaded.retrieve(None, 3, history=["3"]).scores.tolist()
    for source in tmp_path.rglob("*.py"):
        source.write_text("raise RuntimeError")
    assert loaded.retrieve(None, 3, history=["3"]).scores.tolist() == before
    save(loaded, tmp_path / "again")
    assert len(load(tmp_path / "again").retrieve("7", 3).item_ids) == 3


def test_many_learned_retrievers_each_prepare_their_features_once(results, tmp_path, monkeypatch):
    save(results.retriever("Learned"), tmp_path)
    retrievers = [load(tmp_path) for _ in range(6)]
    first = [answer(retriever) for retriever in retrievers]
    monkeypatch.delattr(np, "quantile")  # which preparing them needs
    assert [answer(retriever) for retriever in retrievers] == first


@pytest.mark.parametrize("kind", [np.int32, np.uint32, np.float64])
def test_times_may_be_any_array(results, kind):
    retrieve, times = results.retriever("Learned").retrieve, [1_720_000_000, 1_720_000_600]
    answers = (
        retrieve(None, 5, history=["3", "4"], times=each).scores.tolist()
        for each in (times, np.array(times, kind))
    )
    assert next(answers) == next(answers)


@pytest.mark.parametrize("name", ["EASE", "Learned"])
def test_a_huge_n_and_a_generator_as_history_are_answered(results, name):
    retrieve = results.retriever(name).retrieve
    assert retrieve("7", 2**63).item_ids == retrieve("7", 90).item_ids
    lazy = retrieve(None, 5, history=(item for item in "34"))
    assert lazy.item_ids == retrieve(None, 5, history=["3", "4"]).item_ids


@pytest.mark.parametrize(
    "options",
    [
        {"n": True},
        {"history": 3},
        {"eligible": 3},
        {"history": ["3"], "times": 1_720_000_000},
        {"history": ["3"], "times": [10**400]},
        {"history": {"3": 10**400}},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_malformed_request_is_an_input_error(results, options):
    with pytest.raises(InputError):
        results.retriever("Learned").retrieve("7", **{"n": 5} | options)
