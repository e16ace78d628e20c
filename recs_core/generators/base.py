"""What a generator must do, and a fitted one."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from recs_core.arrays import Arrays
from recs_core.errors import InputError
from recs_core.interactions import Interactions
from recs_core.lists import Lists, Rules
from recs_core.ranking import NOTHING_SEEN, Scorer, Seen, top_n
from recs_core.settings import Component


class Generator(Component):
    """A generator's settings, with its two steps. What it learns is plain arrays."""

    SPACE: ClassVar[dict[str, list[Any]]] = {}
    """The values that `tune = true` tries."""
    SCORING_ONLY: ClassVar[set[str]] = {"conceal_top"}
    """The settings that `fit` does not read."""

    conceal_top: int = Field(default=0, ge=0)
    tune: bool | dict[str, list[Any]] = False

    @abstractmethod
    def fit(self, train: Interactions) -> Arrays: ...

    @abstractmethod
    def scorer(self, arrays: Arrays, histories: Interactions) -> Scorer:
        """A scorer for the users of `histories`, who need not be train users."""

    @property
    def personal(self) -> bool:
        """Whether a user without a history gets an empty list."""
        return True

    def lacks(self, has_time: bool, allow_repeats: bool) -> str | None:
        """What this generator needs and such a dataset does not have."""
        return None

    def check_memory(self, train: Interactions) -> None:
        """Refuse a fit that is bound to run out of memory."""

    def search_space(self, has_time: bool) -> dict[str, list[Any]]:
        """The values to try. The default space leaves alone what the user has set."""
        if isinstance(self.tune, dict):
            space = self.tune
        else:
            given = self.model_fields_set if self.tune else self.SPACE
            space = {key: values for key, values in self.SPACE.items() if key not in given}
        timeless = not has_time and "half_life" in type(self).model_fields
        return {key: tried for key, tried in space.items() if not (timeless and key == "half_life")}

    def having(self, **changes: Any) -> Self:
        """This generator, with some settings changed and nothing left to tune."""
        return self.parse(self.model_dump() | changes | {"tune": False})

    @model_validator(mode="after")
    def _check_search_space(self) -> Self:
        for key, values in self.tune.items() if isinstance(self.tune, dict) else ():
            if not values:
                raise InputError(f"tune.{key} needs at least one value to try.")
            for value in values:
                self.having(**{key: value})
        return self


@dataclass(frozen=True, eq=False)
class Model:
    generator: Generator
    arrays: Arrays

    @classmethod
    def fit(cls, generator: Generator, train: Interactions) -> Self:
        generator.check_memory(train)
        return cls(generator, generator.fit(train))

    def scorer(self, histories: Interactions) -> Scorer:
        return self.generator.scorer(self.arrays, histories)

    def rank(self, train: Interactions, histories: Interactions, rules: Rules, n: int) -> Lists:
        """The top `n` for each user of `histories`."""
        blocked = rules.concealing(self.generator.conceal_top, train).blocked
        shape = (histories.n_users, histories.n_items)
        lists = top_n(self.scorer(histories), shape, n, seen(histories, rules), blocked)
        if self.generator.personal:
            lists.lengths[histories.lengths == 0] = 0
        return lists


def seen(histories: Interactions, rules: Rules) -> Seen:
    return NOTHING_SEEN if rules.allow_repeats else (histories.indptr, histories.items)
