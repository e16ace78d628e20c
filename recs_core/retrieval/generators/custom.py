"""The user's own generator, named by its module or file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from recs_core.data.interactions import Interactions
from recs_core.data.requests import Requests
from recs_core.errors import InputError
from recs_core.numerics.arrays import Arrays, Float64Array, read_only
from recs_core.numerics.parallel import spans
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.own_code import OwnCode
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.work import CALL


class OwnGenerator(Protocol):
    """What your class provides. It is constructed with the `params` of its settings."""

    def fit(self, train: Interactions) -> Arrays:
        """Everything that was learned, as named NumPy arrays."""

    def score(self, model: Arrays, users: Interactions) -> ArrayLike:
        """A few users × all items; higher is better. NaN leaves an item out."""


_PROBED_USERS = 8
_CALLS = 50
"""About what it takes to hand a request over as `Interactions`, with its sparse matrix."""


class Custom(OwnCode, Generator):
    KIND = "Custom"
    KNOWS_NEW_ITEMS = True

    serves_cold_users: bool = False
    """The class may say so too, with an attribute of this name."""

    @property
    def personal(self) -> bool:
        with self._reporting_errors():
            return not (
                self.serves_cold_users or getattr(self._scoring()[0], "serves_cold_users", False)
            )

    def with_params(self, **changes: Any) -> Self:
        return super().with_params(params=self.params | changes)

    def fit(self, train: Interactions) -> Arrays:
        arrays = self._fitted(train.read_only())
        self._require_a_score(arrays, train)
        return arrays

    def scorer(self, arrays: Arrays, train: Interactions) -> Scorer:
        with self._reporting_errors():
            instance, one_at_a_time = self._scoring()
        model = {name: read_only(array) for name, array in arrays.items()}

        def score(requests: Requests) -> Float64Array:
            users = requests.as_interactions(train)
            with one_at_a_time, self._reporting_errors():
                given = instance.score(model, users.read_only())
                if issparse(given):
                    raise InputError(
                        f"{self.source}: score gave a sparse matrix. Return its `.toarray()`."
                    )
                scores = np.asarray(given, np.float64)
            if scores.shape != (shape := (users.n_users, users.n_items)):
                raise InputError(
                    f"{self.source}: score gave shape {scores.shape}, not users × items {shape}."
                )
            return np.nan_to_num(scores, nan=-np.inf, neginf=-np.inf)

        return _OwnScorer(score, sum(array.size for array in arrays.values()))

    def _require_a_score(self, arrays: Arrays, train: Interactions) -> None:
        scorer = self.scorer(arrays, train)
        requests = Requests.of_train_users(train)
        for users in spans(train.n_users, _PROBED_USERS):
            scores = np.empty((users.stop - users.start, train.n_items))
            scorer.score_all(requests, users.start, scores)
            if (scores > -np.inf).any():
                return
        raise InputError(
            f"{self.source}: score gave NaN or -inf for every user and item, so every list would "
            "be empty. Look for a division by zero or an overflow in the model."
        )


@dataclass(frozen=True)
class _OwnScorer(Scorer):
    reads_user_ids = True

    score_users: Callable[[Requests], Float64Array]
    model_size: int

    def score_all(self, requests: Requests, first: int, out: Float64Array) -> None:
        out[:] = self.score_users(requests.span(slice(first, first + len(out))))

    def work(self, requests: Requests) -> Float64Array:
        """We cannot see into it, so it is taken to read a row of its model for each item."""
        read = np.minimum(requests.lengths * requests.n_items, self.model_size)
        return super().work(requests) + read + _CALLS * CALL
