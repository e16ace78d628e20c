"""Whichever retriever validation says is best at a budget."""

from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.merges.base import Merge
from recs_core.retrieval.rankings import Rankings


class Auto(Merge):
    """A placeholder. Its plan is the best retriever on validation at each budget."""

    KIND = "auto"
    SUFFIX = "Auto"

    @property
    def learns(self) -> bool:
        return True

    def combine(self, rankings: Rankings, n: int) -> CandidateLists:
        raise TypeError("Auto stands for a choice that has not been made yet.")
