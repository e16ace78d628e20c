"""A recurrent network that reads a user's history in order, and predicts the next item."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from recs_core.data.interactions import Interactions
from recs_core.data.labels import LabelMatrix
from recs_core.errors import InputError
from recs_core.numerics.arrays import Arrays, Float32Array
from recs_core.progress import with_progress
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.generators.content import chosen_columns
from recs_core.retrieval.generators.factor_scorer import FactorScorer
from recs_core.retrieval.scoring import Scorer
from recs_core.retrieval.sequences.states import Weights, final_states

_NO_TIMES = np.empty(0, np.int64)
_LEAST_ITEMS = 3
"""That must share a label for it to get a vector."""


class Sequence(Generator):
    """An LSTM over the items and the time between them, trained with a sampled softmax."""

    KIND = "Sequence"
    KNOWS_NEW_ITEMS = True

    width: int = Field(default=64, ge=4, le=1024, multiple_of=4)
    hidden: int = Field(default=128, ge=4, le=2048, multiple_of=4)
    window: int = Field(default=200, ge=1, le=10_000)
    dropout: float = Field(default=0.2, ge=0, lt=1)
    learning_rate: float = Field(default=0.005, gt=0, le=1)
    weight_decay: float = Field(default=0.1, ge=0, le=1)
    negatives: int = Field(default=2048, ge=16)
    epochs: int = Field(default=12, ge=1)
    """With `tune`, validation may stop it earlier."""
    columns: list[str] | None = None
    """The item attributes that it uses; by default, all."""
    seed: int = Field(default=0, ge=0)

    def libraries(self) -> list[str]:
        if not find_spec("torch"):
            raise InputError("training Sequence needs PyTorch: pip install 'recs-bench[torch]'.")
        return [version("torch")]

    def fit(self, train: Interactions) -> Arrays:
        return next(islice(self.checkpoints(train), self.epochs - 1, None))[1]

    def checkpoints(self, train: Interactions) -> Iterator[tuple[dict[str, Any], Arrays]]:
        self.libraries()
        from recs_core.retrieval.sequences.training import Recipe, epochs

        recipe = Recipe(**self.model_dump(include=set(Recipe._fields)))
        trained = islice(epochs(train, self._labels(train), recipe), self.epochs)
        for number, weights in enumerate(with_progress("Sequence, epochs", trained, self.epochs)):
            yield {"epochs": number + 1}, weights._asdict() | {"by_factor": weights.items.T.copy()}

    def _labels(self, train: Interactions) -> csr_array:
        table = chosen_columns(train.item_attributes, self.columns, self.KIND)
        has = LabelMatrix.of(table, words=True).matrix
        return csr_array(has[:, has.T @ (train.popularity > 0) >= _LEAST_ITEMS])

    def scorer(self, arrays: Arrays, train: Interactions) -> Scorer:
        weights = Weights(*itemgetter(*Weights._fields)(arrays))
        return FactorScorer(weights.items, arrays["by_factor"], partial(self._states, weights))

    def _states(self, weights: Weights, histories: Interactions, users: slice) -> Float32Array:
        indptr = histories.indptr[users.start : users.stop + 1]
        times = _NO_TIMES if histories.times is None else histories.times
        return final_states(weights, indptr, histories.items, times, self.window)
