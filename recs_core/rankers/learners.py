"""What learns to rank: LightGBM, or a class of the user's own."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from importlib.metadata import version
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from pydantic import Field, field_validator

from recs_core.errors import InputError
from recs_core.numerics.arrays import (
    Arrays,
    Float32Array,
    Float64Array,
    Indices,
    Mask,
    offsets,
    read_only,
)
from recs_core.rankers.trees import as_arrays, predict
from recs_core.retrieval.own_code import OwnCode
from recs_core.settings import Component, Registry

Predict: TypeAlias = Callable[[Float32Array], Float64Array]
"""From features × candidates to scores."""

_REGULARISED = {
    "objective": "lambdarank",
    "num_iterations": 100,
    "learning_rate": 0.08,
    "num_leaves": 12,
    "max_depth": 4,
    "min_data_in_leaf": 200,
    "lambda_l2": 30,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "lambdarank_truncation_level": 30,
}
_FIXED = {
    **{"deterministic": True, "force_row_wise": True, "num_threads": 1, "verbosity": -1},
    **{"use_missing": False, "linear_tree": False},
}
_LOWEST = -1e30
_MOST_MISSES = 150_000


class Examples(NamedTuple):
    """Lists of candidates, laid end to end."""

    names: Sequence[str]
    features: Float32Array
    """Candidates × features."""
    labels: Mask
    lengths: Indices

    def thinned(self, misses: int) -> "Examples":
        """Every list with all its hits, and about so many of the others in all."""
        lots = np.random.default_rng(0).random(len(self.labels))
        keep = self.labels | (lots * np.count_nonzero(~self.labels) < misses)
        lengths = np.add.reduceat(keep, offsets(self.lengths)[:-1], dtype=np.int32)
        return Examples(self.names, self.features[keep], self.labels[keep], lengths)


class Learner(Component):
    @abstractmethod
    def fit(self, examples: Examples) -> Arrays:
        """An array named `importance`, with a number for each feature, is shown as such."""

    @abstractmethod
    def predictor(self, arrays: Arrays, names: Sequence[str]) -> Predict: ...

    @abstractmethod
    def libraries(self) -> list[str]: ...


class Boosted(Learner):
    """LambdaMART (Burges, 2010). It starts from the first stage's order, and learns corrections."""

    KIND = "lightgbm"

    params: dict[str, Any] = Field(default_factory=dict)

    @field_validator("params")
    @classmethod
    def _only_numbers(cls, params: dict[str, Any]) -> dict[str, Any]:
        if "categorical_feature" in params:
            raise InputError(
                "the ranker cannot take `categorical_feature`, since every feature is a number: "
                "each common label of an attribute already has a feature of its own."
            )
        return params

    def libraries(self) -> list[str]:
        return [version("lightgbm")]

    def fit(self, examples: Examples) -> Arrays:
        import lightgbm

        examples = examples.thinned(_MOST_MISSES)
        features, params = examples.features, _REGULARISED | self.params | _FIXED
        rows = lightgbm.Dataset(
            np.nan_to_num(features, nan=_LOWEST),
            examples.labels.astype(np.float32),
            group=examples.lengths,
            init_score=_prior(features[:, 0]),
        )
        try:
            booster = lightgbm.train(params, rows)
        except (lightgbm.basic.LightGBMError, ValueError, TypeError) as error:
            raise InputError(f"LightGBM refuses the ranker's `params`: {error}") from None
        # LightGBM passes over an unknown name in silence, and over an alias of one that we set.
        known = lightgbm.Booster(model_str=booster.model_to_string()).params.keys() - _FIXED.keys()
        for name in sorted(self.params.keys() - known):
            hint = "".join(f" Did you mean {each!r}?" for each in get_close_matches(name, known, 1))
            raise InputError(
                f"ranker.params cannot set {name!r}. Use a parameter's main name in LightGBM, such "
                f"as num_iterations, and not an alias.{hint}"
            )
        gains = booster.feature_importance("gain")
        return as_arrays(booster.dump_model()["tree_info"]) | {"importance": gains}

    def predictor(self, arrays: Arrays, names: Sequence[str]) -> Predict:
        return lambda features: _prior(features[0]) + predict(arrays, features)


def _prior(ranks: Float32Array) -> Float64Array:
    return np.asarray(-0.25 * np.log(ranks, dtype=np.float64))


class OwnRanker(Protocol):
    """What your class provides. It is constructed with the `params` of its settings."""

    def fit(self, features: pl.DataFrame, labels: Mask, lengths: Indices) -> Arrays:
        """From lists of these lengths, laid end to end, to named NumPy arrays."""

    def score(self, model: Arrays, features: pl.DataFrame) -> ArrayLike:
        """A number for each candidate of one user; higher is better."""


class CustomRanker(OwnCode, Learner):
    KIND = "custom"

    def fit(self, examples: Examples) -> Arrays:
        names, features, labels, lengths = examples
        return self._fitted(as_frame(features.T, names), labels, lengths)

    def predictor(self, arrays: Arrays, names: Sequence[str]) -> Predict:
        with self._reporting_errors():
            instance, one_at_a_time = self._scoring()
        model = {name: read_only(array) for name, array in arrays.items()}

        def score(features: Float32Array) -> Float64Array:
            with one_at_a_time, self._reporting_errors():
                scores = np.asarray(instance.score(model, as_frame(features, names)), np.float64)
            if scores.shape != features.shape[1:] or np.isnan(scores).any():
                raise InputError(
                    f"{self.source}: score must give one number for each of the "
                    f"{features.shape[1]} candidates, and no NaN. An unknown feature is null."
                )
            return scores

        return score


def as_frame(features: Float32Array, names: Sequence[str]) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(names, features, strict=True)), nan_to_null=True)


LEARNERS = Registry[Learner]("ranker", "kind", [Boosted, CustomRanker])
