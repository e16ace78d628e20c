import json

import numpy as np
import pytest

from recs_core.data.interactions import Interactions
from recs_core.experiment.search import search
from recs_core.reading.demo import Demo
from recs_core.retrieval.generators import GENERATORS, Model
from recs_core.splits import LeaveOneOut, TimeCut
from recs_core.splits.splitter import Splitter


@pytest.fixture(scope="module")
def validation(demo):
    return Splitter(TimeCut()).split(Interactions.from_rows(demo))


@pytest.mark.parametrize("kind", ["EASE", "NextItem", "CoVisitation"])
def test_trials_that_reuse_work_score_what_fresh_fits_do(validation, unpack, kind):
    train = validation.train
    histories, held_out = validation.judged()
    wanted = np.split(held_out.items, held_out.indptr[1:-1])

    def fresh(settings):
        model = Model.fit(GENERATORS.parse({"kind": kind, **json.loads(settings)}), train)
        return unpack(model.rank(train, histories, validation.item_filter, 19))

    def quality(lists):
        worth = np.log(20 / np.arange(1, 20)) / np.log(20)
        return np.mean([worth @ np.isin(a, b) / len(b) for a, b in zip(lists, wanted, strict=True)])

    tuned = search(GENERATORS.parse({"kind": kind, "tune": True}), lambda: validation, 19, 19)
    scores = [quality(fresh(settings)) for settings in tuned.trials["params"]]
    assert tuned.trials["validation_recall"].to_list() == pytest.approx(scores)
    lists = unpack(tuned.lists)[: len(wanted)]  # the cold users follow
    assert lists == fresh(tuned.trials.filter("chosen")["params"].item())
    assert quality(lists) == pytest.approx(max(scores))


def test_an_own_space_is_kept_to_and_a_set_value_is_not_tuned(validation):
    own = search(
        GENERATORS.parse({"kind": "EASE", "tune": {"l2": [7, 8]}}), lambda: validation, 10, 10
    )
    assert own.trials["params"].to_list() == ['{"l2": 7}', '{"l2": 8}']
    fixed = search(
        GENERATORS.parse({"kind": "EASE", "tune": True, "l2": 7}), lambda: validation, 10, 10
    )
    assert fixed.generator.l2 == 7


def test_a_setting_that_is_clearly_behind_is_not_tried_on_all_users():
    rows = Interactions.from_rows(Demo(users=1500, items=300, rows=30_000).log())
    split = Splitter(LeaveOneOut()).split(rows)
    generator = GENERATORS.parse({"kind": "CoVisitation", "tune": {"k": [100, 1]}})
    trials = search(generator, lambda: split, 50, 50).trials
    assert trials["users", "chosen"].rows() == [(1500, True), (187, False)]
