"""The same items for everyone: those with most users."""

from functools import partial

from recs_core.data.interactions import Interactions
from recs_core.numerics.arrays import Arrays, Float64Array
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.scoring import Scorer


class MostPopular(Generator):
    KIND = "MostPopular"

    @property
    def personal(self) -> bool:
        return False

    def fit(self, train: Interactions) -> Arrays:
        return {"scores": train.popularity}

    def scorer(self, arrays: Arrays, histories: Interactions) -> Scorer:
        return partial(_same_for_all, arrays["scores"])


def _same_for_all(scores: Float64Array, first: int, out: Float64Array) -> None:
    out[:] = scores
