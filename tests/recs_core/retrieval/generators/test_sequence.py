"""These train the network for real, so they need the extra `torch`."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from recs_core import Interactions, benchmark, save
from recs_core.data.requests import Requests
from recs_core.experiment.search import search
from recs_core.experiment.suite import Suite, SuiteSettings
from recs_core.numerics.stopwatch import timed
from recs_core.retrieval.generators import Model
from recs_core.retrieval.generators.sequence import Sequence
from recs_core.retrieval.sequences import recent
from recs_core.retrieval.sequences.batches import PADDING, Batches
from recs_core.retrieval.sequences.states import final_states
from tests.inside import split_of

pytestmark = pytest.mark.slow

RING = 60
SMALL = {"width": 16, "hidden": 16, "learning_rate": 0.02, "dropout": 0.1}
ALONE = {"suite": "none", "budgets": [1, 5], "split": "leave-one-out"}


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture(scope="module")
def walks():
    """Users go round a ring: one item on after a minute's pause, and seven after a day's."""
    random, rows = np.random.default_rng(0), []
    for user in range(600):
        item, time, step = user % RING, 1_700_000_000, 1
        for _ in range(8):
            rows.append((user, item, time))
            item, is_long = (item + step) % RING, random.random() < 0.5
            time, step = time + (86_400 if is_long else 60), 7 if is_long else 1
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row")


@pytest.fixture(scope="module")
def results(walks):
    generators = {"Sequence": SMALL | {"epochs": 15}, "CoVisitation": {}}
    return benchmark(walks, generators=generators, **ALONE)


def test_it_learns_what_only_the_time_between_rows_can_tell(results):
    recall = dict(results.recall.filter(budget=1)["retriever", "recall"].iter_rows())
    assert recall["CoVisitation"] < 0.6 and recall["Sequence"] > 0.95


def test_validation_stops_the_training_and_the_best_epoch_is_kept(results):
    tuned = search(Sequence(**SMALL, epochs=60, tune=True), lambda: split_of(results), 5, 5)
    best = tuned.trials["validation_recall"].arg_max()
    assert 2 < len(tuned.trials) < 40 and tuned.generator.epochs == best + 1


def test_an_export_serves_the_same_lists_without_pytorch(results, tmp_path):
    save(retriever := results.retriever("Sequence"), tmp_path / "export")
    asked = "retrieve(None, 1, history=['3', '4'], times=[0, 86_400]).item_ids"
    script = f"""
import sys
sys.modules["torch"] = None
from recs_core import load
served = load("export")
print(served.retrieve("5", 5).item_ids, served.{asked})
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed == f"{retriever.retrieve('5', 5).item_ids} ['11']\n"


def test_our_kernels_agree_with_pytorch(torch):
    from recs_core.retrieval.sequences.network import Network

    torch.manual_seed(0)
    labels = csr_array(np.eye(3)[np.arange(40) % 3])
    network = Network(labels, np.arange(40), width=10, hidden=14, dropout=0.5).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    items, pauses = np.arange(50, dtype=np.int32) * 7 % 40, np.arange(49) % 20
    times = np.append(0, np.cumsum(2**pauses - 1)) * 10**9  # a pause of 2^k − 1 s is class k + 1
    gaps, vectors = torch.tensor([0, *pauses + 1]), network.vectors()
    state = network(vectors, torch.tensor(items)[None], gaps[None])[0, -1]
    expected = (vectors @ state + network.bias).detach().numpy()

    weights = network.export()
    (ours,) = final_states(weights, np.array([0, 50]), items, times, 200)
    assert weights.items @ ours == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("has_repeats", [False, True])
def test_the_gradient_is_that_of_a_softmax_without_the_seen_items(torch, random_log, has_repeats):
    from recs_core.retrieval.sequences.network import Network
    from recs_core.retrieval.sequences.training import backpropagate

    train = random_log(12, 30, 150)
    network = Network(csr_array((train.n_items, 0)), train.popularity, 8, 8, dropout=0)
    (batch,) = Batches(train, window=200, negatives=100, seed=0).epoch()
    backpropagate(network, batch, has_repeats)
    ours = network.items.grad.clone()

    network.zero_grad()
    items, gaps, targets = (torch.tensor(each).long() for each in batch[:3])
    logits = network(network.items, items, gaps) @ network.items.T + network.bias
    seen = torch.nn.functional.one_hot(items, train.n_items).cumsum(1).bool()
    seen &= ~torch.nn.functional.one_hot(targets.clamp(min=0), train.n_items).bool()
    logits = logits if has_repeats else logits.masked_fill(seen, -torch.inf)
    torch.nn.functional.cross_entropy(logits.mT, targets, ignore_index=PADDING).backward()
    assert ours.numpy() == pytest.approx(network.items.grad.numpy(), abs=1e-5)


def test_a_sampled_softmax_does_not_punish_popular_items():
    """With no pattern to learn, scores must follow popularity. Uncorrected, they would be flat."""
    random = np.random.default_rng(0)
    items = (400 ** random.random(20_000)).astype(int)
    rows = pl.DataFrame({"user": np.arange(20_000) // 10, "item": items}).cast(pl.String)
    train = Interactions.from_rows(rows.with_columns(value=1.0))
    model = Model.fit(Sequence(**SMALL, negatives=64, epochs=3), train)
    model.scorer(train).score_all(
        Requests.of_train_users(train), 0, scores := np.empty((200, train.n_items))
    )
    counts = np.bincount(train.items)
    slope = np.polyfit(np.log(counts), scores.mean(axis=0), 1)[0]
    assert slope == pytest.approx(1, abs=0.2)


def test_the_same_seed_gives_the_same_weights_also_beside_another_fit(random_log, monkeypatch):
    monkeypatch.setattr(recent, "_MOST_BYTES", 0)
    train = random_log(60, 30, 600)

    def fitted(seed):
        return Model.fit(Sequence(**SMALL, epochs=2, seed=seed), train).arrays["items"]

    with ThreadPoolExecutor(2) as threads:
        again, other = threads.map(fitted, [0, 1])
    assert np.array_equal(fitted(0), again) and not np.array_equal(again, other)


def test_the_same_rows_are_trained_on_once_and_other_rows_afresh(random_log):
    def fitted(train, epochs):
        return Model.fit(Sequence(**SMALL, epochs=epochs), train).arrays["items"]

    train = random_log(50, 30, 500)
    short, longer = fitted(train, 1), fitted(train, 2)
    assert fitted(replace(train), 1) is short
    assert not np.array_equal(fitted(replace(train, times=train.times * 9), 1), short)
    recent._kept.clear()
    assert np.array_equal(fitted(train, 2), longer)


def test_a_new_item_is_offered_to_those_who_like_its_kind():
    random = np.random.default_rng(0)
    users = np.arange(4000) // 10
    rows = pl.DataFrame({"user": users, "item": 2 * random.integers(40, size=4000) + users % 2})
    table = pl.DataFrame({"item": np.arange(82), "kind": ["even", "odd"] * 41})
    results = benchmark(
        rows, items=table, generators={"Sequence": SMALL}, **ALONE | {"split": "random"}
    )
    retriever = results.retriever("Sequence")
    for user, expected in [("0", ["80", "81"]), ("1", ["81", "80"])]:
        assert retriever.retrieve(user, 2, eligible=["80", "81"]).item_ids == expected


def test_a_fit_from_kept_weights_reports_the_time_of_their_training(random_log):
    generator, train = Sequence(**SMALL, epochs=2, seed=9), random_log(50, 30, 500)
    recent._kept.clear()
    Model.fit(generator, replace(train))
    recent._kept.update({key: (kept[0], 1000.0) for key, kept in recent._kept.items()})
    assert timed(lambda: Model.fit(generator, replace(train)))[1] > 2000


def test_a_pause_unlike_any_in_the_log_is_read_as_no_time(results):
    def scores(**times):
        return results.retriever("Sequence").retrieve(None, 5, history=[3, 4], **times).scores

    assert np.array_equal(scores(times=[0, 3600]), scores())
    assert not np.array_equal(scores(times=[0, 60]), scores())


def test_it_asks_for_attributes_and_says_that_it_leaves_embeddings_out(walks):
    settings = ALONE | {"generators": {"Sequence": SMALL | {"epochs": 1}}}
    table = pl.DataFrame({"item": range(RING), "vector": np.full((RING, 9), 0.5)})
    notes = benchmark(walks, items=table, **settings).notes
    assert any("does not use the embeddings in 'vector'" in note for note in notes)
    assert Suite.of(SuiteSettings(generators={"Sequence": {}})).uses_attributes
