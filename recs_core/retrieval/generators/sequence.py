"""A recurrent network that reads a user's history in order, and predicts the next item."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field
from scipy.sparse import csr_array

from recs_core.data.interactions import Interactions
from recs_core.data.labels import LabelMatrix, chosen_columns
from recs_core.data.requests import Requests
from recs_core.extras import require
from recs_core.numerics.arrays import Arrays, Float32Array
from recs_core.numerics.linear_algebra import serial_blas
from recs_core.progress import with_progress
from recs_core.retrieval.generators.factors import Factors
from recs_core.retrieval.sequences.recent import cached_epochs
from recs_core.retrieval.sequences.states import Weights, final_states

_LEAST_ITEMS = 3
"""A label gets a vector only if this many train items have it."""
_ROWS_AN_ITEM, _DROPOUTS = (15, 250), (0.5, 0.2)
"""The default dropout falls between these two points, with the log of the rows an item has."""


class Sequence(Factors):
    """An LSTM over the items and the time between them, trained with a sampled softmax."""

    KIND = "Sequence"
    WANTS_ATTRIBUTES = True
    KNOWS_NEW_ITEMS = True

    width: int = Field(default=64, ge=4, le=1024)
    hidden: int = Field(default=128, ge=4, le=2048)
    window: int = Field(default=200, ge=1, le=10_000)
    dropout: float | None = Field(default=None, ge=0, lt=1)
    """By default it is higher for a log with fewer rows for each item."""
    learning_rate: float = Field(default=0.005, gt=0, le=1)
    weight_decay: float = Field(default=0.1, ge=0, le=1)
    negatives: int = Field(default=2048, ge=16)
    epochs: int = Field(default=12, ge=1)
    """With `tune`, validation may stop it earlier."""
    columns: list[str] | None = None
    """The item attributes that it uses; by default, all."""
    seed: int = Field(default=0, ge=0)

    def libraries(self) -> list[str]:
        return [require("torch", "torch", f"training {self.KIND}"), *super().libraries()]

    def learn(self, train: Interactions) -> Arrays:
        return deque(self._epochs(train), maxlen=1).pop()

    def checkpoints(self, train: Interactions) -> Iterator[tuple[dict[str, Any], Arrays]]:
        for number, learned in enumerate(self._epochs(train), 1):
            yield {"epochs": number}, self.with_search_arrays(learned)

    def fold_in(
        self, arrays: Arrays, train: Interactions, requests: Requests, span: slice
    ) -> Float32Array:
        weights = Weights(*itemgetter(*Weights._fields)(arrays))
        indptr = requests.indptr[span.start : span.stop + 1]
        times = requests.times_or_empty
        with serial_blas():
            return final_states(weights, indptr, requests.items, times, self.window)

    def remarks(self, train: Interactions) -> list[str]:
        own = []
        if train.lengths.max() < 2:
            own.append("has learned nothing, since no user has two train rows")
        elif train.times is None:
            own.append("is trained on shuffled histories, since the log has no order")
        table = chosen_columns(train.item_attributes, self.columns, self.KIND)
        if unused := [each.name for each in table if each.dtype == pl.Array]:
            own.append(f"does not use the embeddings in {unused[0]!r}. Content does")
        return [*own, *super().remarks(train)]

    def _epochs(self, train: Interactions) -> Iterator[Arrays]:
        self.libraries()
        from recs_core.retrieval.sequences.training import Hyperparameters, epochs

        density = len(train) / np.count_nonzero(train.popularity)
        usual = float(np.interp(np.log(density), np.log(_ROWS_AN_ITEM), _DROPOUTS))
        given = self.model_dump(include=set(Hyperparameters._fields))
        settings = Hyperparameters(**given)._replace(
            dropout=usual if self.dropout is None else self.dropout
        )
        labels = self._labels(train)
        times = train.times_or_empty
        inputs: list[np.ndarray] = [train.indptr, train.items, times, labels.indptr, labels.indices]
        trained = islice(
            cached_epochs(settings, inputs, lambda: epochs(train, labels, settings)), self.epochs
        )
        return map(Weights._asdict, with_progress("Sequence, epochs", trained, self.epochs))

    def _labels(self, train: Interactions) -> csr_array:
        table = chosen_columns(train.item_attributes, self.columns, self.KIND)
        has = LabelMatrix.of(table, words=True).matrix
        return csr_array(has[:, has.T @ (train.popularity > 0) >= _LEAST_ITEMS])
