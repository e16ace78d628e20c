"""What a generator must do, and a fitted one."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.data.requests import Requests
from recs_core.data.rows import Rows
from recs_core.errors import InputError
from recs_core.numerics.arrays import Arrays, Float64Array, Indices, Mask, runs
from recs_core.numerics.parallel import parallel_rows
from recs_core.retrieval.candidates import CandidateLists
from recs_core.retrieval.scorers.base import Scorer
from recs_core.retrieval.scorers.narrowed import Narrowed
from recs_core.settings import Component

_STATES = "train-users"


class Generator(Component):
    """A generator's settings, and how it is fitted and scores. What it learns is plain arrays."""

    SPACE: ClassVar[dict[str, list[Any]]] = {}
    """The values that `tune = true` tries."""
    SCORING_ONLY: ClassVar[set[str]] = {"conceal_top"}
    """The settings that `fit` does not read."""
    NEEDS_ATTRIBUTES: ClassVar[str | None] = None
    """Of "items" or of "users"."""
    NEEDS_USER: ClassVar[bool] = False
    """Whether a context alone tells it nothing."""
    WANTS_ATTRIBUTES: ClassVar[bool] = False
    """Whether it uses attributes if there are any, though it can do without."""
    KNOWS_NEW_ITEMS: ClassVar[bool] = False
    """If not, it is fitted and scores as if the catalogue held only the train items."""

    rows: Literal["users", "sessions"] | None = None
    """What it is fitted on; by default, users. On sessions, it reads only a request's context."""
    conceal_top: int = Field(default=0, ge=0)
    tune: bool | dict[str, list[Any]] = False

    @abstractmethod
    def fit(self, train: Interactions) -> Arrays: ...

    @abstractmethod
    def scorer(self, arrays: Arrays, train: Interactions) -> Scorer: ...

    def checkpoints(self, train: Interactions) -> Iterator[tuple[dict[str, Any], Arrays]]:
        """Each point at which a fit can stop: the settings that stop it there, and its arrays."""
        return iter(())

    @property
    def personal(self) -> bool:
        """Whether a user without a history gets an empty list."""
        return True

    def unmet_requirement(self, has_time: bool, allow_repeats: bool) -> str | None:
        """What this generator needs and such a dataset lacks, to finish "it needs ..."."""
        return None

    def without_users(
        self, arrays: Arrays, user_ids: Collection[str], train: Interactions
    ) -> Arrays:
        """The same arrays, unless they hold something for each user."""
        return arrays

    def visible_rows(self, train: Interactions) -> Interactions:
        return train if self.KNOWS_NEW_ITEMS else train.without_new_items()

    def fitted_rows(self, train: Interactions) -> Interactions:
        visible = self.visible_rows(train)
        return visible.by_session if self.rows == "sessions" else visible

    @property
    def needs_sessions(self) -> bool:
        tried = self.tune.get("rows", ()) if isinstance(self.tune, dict) else ()
        return "sessions" in (self.rows, *tried)

    def usable_items(self, arrays: Arrays, train: Interactions) -> Indices | slice:
        """The items that tell the fitted model anything when they are in a history."""
        return slice(train.n_items)

    def concealed(self, train: Interactions) -> int:
        """How many of the most popular items it never offers."""
        return self.conceal_top

    def pinned(self) -> Self:
        """This generator, no longer affected by changes to any file that it names."""
        return self

    def own_code(self) -> str:
        """A checksum of the user's code that it runs, so that an edit can be noticed."""
        return ""

    def libraries(self) -> list[str]:
        """Versions or checksums of any libraries that it computes with, beyond the usual."""
        return []

    def check_memory(self, train: Interactions) -> None:
        """Refuse a fit that is bound to run out of memory."""

    def served_bytes(self, arrays: Arrays, train: Interactions) -> int:
        return sum(array.nbytes for array in arrays.values())

    def remarks(self, train: Interactions) -> list[str]:
        """What a reader should know of its fit on these rows. Each follows the generator's name."""
        return []

    def for_trials(self, train: Interactions) -> dict[str, Any]:
        """Settings that make a fit much cheaper, and still tell good values of others from bad."""
        return {}

    def search_space(self, has_time: bool) -> dict[str, list[Any]]:
        """The values to try. The default space leaves alone what the user has set."""
        if isinstance(self.tune, dict):
            space = self.tune
        else:
            given = self.model_fields_set if self.tune else self.SPACE
            space = {key: values for key, values in self.SPACE.items() if key not in given}
        timeless = not has_time and "half_life" in type(self).model_fields
        return {key: tried for key, tried in space.items() if not (timeless and key == "half_life")}

    def with_params(self, **changes: Any) -> Self:
        """This generator, with some settings changed and nothing left to tune."""
        return self.parse(self.model_dump() | changes | {"tune": False})

    @model_validator(mode="after")
    def _check_search_space(self) -> Self:
        for key, values in self.tune.items() if isinstance(self.tune, dict) else ():
            if not values:
                raise InputError(f"tune.{key} needs at least one value to try.")
            for value in values:
                self.with_params(**{key: value})
        return self


@dataclass(frozen=True, eq=False)
class Model:
    generator: Generator
    arrays: Arrays

    @classmethod
    def fit(cls, generator: Generator, train: Interactions) -> Self:
        generator, train = generator.pinned(), generator.fitted_rows(train)
        generator.check_memory(train)
        return cls(generator, generator.fit(train))

    def scorer(self, train: Interactions) -> Scorer:
        visible = self.generator.visible_rows(train)
        scorer = self.generator.scorer(self.arrays, visible)
        if _STATES in self.arrays:
            scorer = scorer.with_states(self.arrays[_STATES])
        only_context = self.generator.rows == "sessions"
        only_train_items = visible is not train
        is_usable = np.zeros(train.n_items, bool)
        is_usable[self.generator.usable_items(self.arrays, visible)] = True
        personal = self.generator.personal
        if only_context or only_train_items or (personal and not is_usable.all()):
            return Narrowed(scorer, only_context, only_train_items, is_usable if personal else None)
        return scorer

    def with_user_states(self, train: Interactions) -> Self:
        """With the states of the train users, so that no request and no load computes them."""
        if _STATES in self.arrays:
            return self
        visible = self.generator.visible_rows(train)
        states = self.generator.scorer(self.arrays, visible).states(
            Requests.of_train_users(visible)
        )
        return self if states is None else replace(self, arrays=self.arrays | {_STATES: states})

    def without_users(self, user_ids: Collection[str], train: Interactions, keep: Mask) -> "Model":
        """Itself, if it holds nothing of theirs. `keep` says which train users stay."""
        arrays = self.generator.without_users(self.arrays, user_ids, train)
        if _STATES in arrays and not keep.all():
            arrays = arrays | {_STATES: arrays[_STATES][keep]}
        return self if arrays is self.arrays else replace(self, arrays=arrays)

    def ready(self, train: Interactions, item_filter: ItemFilter) -> "ReadyGenerator":
        is_blocked = item_filter.concealing(self.generator.concealed(train), train).mask(
            train.n_items
        )
        return ReadyGenerator(
            self.scorer(train), is_blocked, item_filter.seen, self.generator.personal
        )

    def rank(
        self, train: Interactions, requests: Requests, item_filter: ItemFilter, n: int
    ) -> CandidateLists:
        """The top `n` for each request."""
        lists = CandidateLists.blank(requests.count, min(n, train.n_items))
        self.ready(train, item_filter).rank_into(lists, requests)
        return lists


class ReadyGenerator(NamedTuple):
    """A model that is loaded, and knows which items it may not offer."""

    scorer: Scorer
    is_blocked: Mask
    seen: Callable[[Requests], Rows]
    personal: bool

    def rank_into(
        self, lists: CandidateLists, requests: Requests, only: Mask | bool = True
    ) -> None:
        """Fill blank `lists`. Those of the requests that it does not serve stay empty."""
        is_served = only & ~(requests.is_cold & self.personal)
        seen = self.seen(requests)

        def rank(span: slice) -> None:
            for run in runs(is_served[span], span.start):
                self.scorer.top_k(requests, run.start, seen, self.is_blocked, *lists.rows(run))

        parallel_rows(rank, requests.count)

    def blocking(self, items: Indices, n_items: int) -> "ReadyGenerator":
        """The same, which does not offer these items either."""
        if not len(items):
            return self
        is_blocked = self.is_blocked.copy() if len(self.is_blocked) else np.zeros(n_items, bool)
        is_blocked[items] = True
        return self._replace(is_blocked=is_blocked)

    def only(self, items: Indices, n_items: int) -> "ReadyGenerator":
        """The same, which offers no other items."""
        is_blocked = np.ones(n_items, bool)
        is_blocked[items] = self.is_blocked[items] if len(self.is_blocked) else False
        return self._replace(is_blocked=is_blocked)

    def score(self, requests: Requests, request: int, items: Indices) -> Float64Array:
        """Minus infinity for an item that it may not offer."""
        scores = self.scorer.score(requests, request, items)
        if len(self.is_blocked):
            scores[self.is_blocked[items]] = -np.inf
        return scores
