"""Models of the `implicit` library, through the same protocol as any generator of your own."""

from importlib import import_module
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix

from recs_core.data.interactions import Interactions
from recs_core.errors import unknown
from recs_core.extras import require
from recs_core.limits import thread_count
from recs_core.numerics.arrays import Arrays, Float64Array
from recs_core.numerics.linear_algebra import serial_blas

_MODELS = {
    "als": ("cpu.als", "AlternatingLeastSquares"),
    "bpr": ("cpu.bpr", "BayesianPersonalizedRanking"),
    "lmf": ("cpu.lmf", "LogisticMatrixFactorization"),
    "bm25": ("nearest_neighbours", "BM25Recommender"),
    "cosine": ("nearest_neighbours", "CosineRecommender"),
    "tfidf": ("nearest_neighbours", "TFIDFRecommender"),
}


class Implicit:
    """`model` picks the algorithm; the other parameters go to its constructor."""

    def __init__(self, model: str = "als", **params: Any) -> None:
        if model not in _MODELS:
            raise unknown("implicit model", model, _MODELS)
        self.model, self.params = model, params

    def fit(self, train: Interactions) -> Arrays:
        module, name = _MODELS[self.model]
        require("implicit", "implicit", "this generator")
        algorithm = getattr(import_module(f"implicit.{module}"), name)
        factorises = module.startswith("cpu")
        # BPR and LMF update shared factors without locks, so only one thread is repeatable.
        defaults = {"num_threads": 1 if self.model in ("bpr", "lmf") else thread_count()}
        defaults |= {"random_state": 0} if factorises else {}
        with serial_blas():
            model = algorithm(**defaults | self.params)
            model.fit(csr_matrix(train.matrix, copy=True), show_progress=False)
        if not factorises:
            weights = model.similarity
            return {"data": weights.data, "indices": weights.indices, "indptr": weights.indptr}
        user_ids = np.array(train.user_ids.to_list(), np.str_)
        order = np.argsort(user_ids)
        users = model.user_factors[order]
        return {"user_ids": user_ids[order], "users": users, "items": model.item_factors}

    def score(self, model: Arrays, users: Interactions) -> Float64Array:
        if "data" in model:
            shape = (users.n_items, users.n_items)
            weights = csr_array((model["data"], model["indices"], model["indptr"]), shape)
            return np.asarray((users.matrix @ weights).toarray())
        # These factors exist only for train users, so anyone else gets no list.
        scores = np.full((users.n_users, users.n_items), np.nan)
        for line, user_id in zip(scores, users.user_ids, strict=True):
            row = np.searchsorted(model["user_ids"], user_id)
            if user_id in model["user_ids"][row : row + 1]:
                line[:] = model["items"] @ model["users"][row]
        return scores
