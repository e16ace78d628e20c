import lightgbm
import numpy as np
import pytest

from recs_core.rankers.trees import as_arrays, predict


@pytest.mark.parametrize("least_in_leaf", [5, 5000], ids=["deep trees", "no split"])
def test_the_arrays_score_as_lightgbm_does(least_in_leaf):
    random = np.random.default_rng(0)
    features = random.integers(-3, 4, size=(600, 5)).astype(np.float32) / 3
    features[random.random(features.shape) < 0.1] = np.nan
    filled = np.nan_to_num(features, nan=-1e30)
    target = np.isnan(features[:, 0]) + (filled[:, 1] > 0) * random.random(600)
    params = {
        "use_missing": False,
        "verbosity": -1,
        "min_data_in_leaf": least_in_leaf,
        "num_threads": 1,
    }
    booster = lightgbm.train(params, lightgbm.Dataset(filled, target), 20)
    trees = as_arrays(booster.dump_model()["tree_info"])
    assert predict(trees, features.T.copy()) == pytest.approx(booster.predict(filled), abs=1e-12)
