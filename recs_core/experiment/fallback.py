"""The one rule by which a fallback is chosen. It sees only the train rows."""

from collections.abc import Mapping

import numpy as np

from recs_core.decision.sufficiency import MIN_USERS
from recs_core.errors import InputError
from recs_core.experiment.stages.splitting import Fold
from recs_core.experiment.stages.tuning import fit_and_rank
from recs_core.retrieval.generators.base import Generator
from recs_core.retrieval.merges.validation import overall_recalls


def choose_fallback(
    candidates: Mapping[str, Generator], fold: Fold, horizons: int, largest_budget: int
) -> str | None:
    """The best for the cold requests of the validation splits. If they are too few to tell, the
    others join them. If the train rows are too few to split, it is the first candidate."""
    first = next(iter(candidates), None)
    if len(candidates) < 2:
        return first
    try:
        splits = list(fold.inner_splits(horizons))
    except InputError:
        return first
    is_cold = np.concatenate([split.batch().requests.is_cold for split in splits])
    counts = is_cold | (is_cold.sum() < MIN_USERS)

    def recall(name: str) -> float:
        recalls = []
        for split in splits:
            lists = fit_and_rank(candidates[name], split, largest_budget)
            recalls.append(overall_recalls(lists, split.held_out, largest_budget))
        return float(np.concatenate(recalls)[counts].mean())

    return max(candidates, key=recall)
