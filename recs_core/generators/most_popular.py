"""The same items for everyone: those with most users."""

from functools import partial

from recs_core.arrays import Arrays, Floats
from recs_core.generators.base import Generator
from recs_core.interactions import Interactions
from recs_core.ranking import Scorer


class MostPopular(Generator):
    KIND = "MostPopular"

    @property
    def personal(self) -> bool:
        return False

    def fit(self, train: Interactions) -> Arrays:
        return {"scores": train.popularity}

    def scorer(self, arrays: Arrays, histories: Interactions) -> Scorer:
        return partial(_same_for_all, arrays["scores"])


def _same_for_all(scores: Floats, first: int, out: Floats) -> None:
    out[:] = scores
