"""What is benchmarked: generators, merges of them, and budgets."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Annotated, Any, Self

from pydantic import Field

from recs_core.errors import InputError, unknown
from recs_core.retrieval.generators import GENERATORS, Generator, Imported
from recs_core.retrieval.merges import MERGES, Auto, Merge, Plan, Single
from recs_core.retrieval.merges.base import POPULAR
from recs_core.retrieval.merges.learned import Learned
from recs_core.settings import Name, Settings, require_distinct

MAX_BUDGET = 10_000
SUITES = ("reference", "full", "none")


class SuiteSettings(Settings):
    """A built-in suite, with generators changed or added, merges added, and other budgets."""

    suite: str = "reference"
    budgets: (
        Annotated[list[Annotated[int, Field(ge=1, le=MAX_BUDGET)]], Field(min_length=1)] | None
    ) = None
    generators: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    merges: list[dict[str, Any]] = Field(default_factory=list)

    def flattened(self) -> "SuiteSettings":
        """The same suite, with nothing left to inherit."""
        if self.suite not in SUITES:
            raise unknown("suite", self.suite, SUITES)
        if self.suite == "none":
            return self
        text = files(__package__).joinpath("suites", f"{self.suite}.toml").read_text("utf-8")
        base = SuiteSettings.parse({"suite": "none"} | tomllib.loads(text)).flattened()
        own = {
            name: changed(base.generators.get(name, {}), g) for name, g in self.generators.items()
        }
        return SuiteSettings(
            suite="none",
            budgets=self.budgets or base.budgets,
            generators=base.generators | own,
            merges=base.merges + self.merges,
        )


def changed(generator: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A generator's table with some changes. What they set is no longer tuned."""
    if isinstance(space := generator.get("tune"), dict):
        generator = generator | {"tune": {k: v for k, v in space.items() if k not in changes}}
    return generator | changes


@dataclass(frozen=True)
class Suite:
    generators: Mapping[str, Generator]
    merges: Mapping[str, Merge]
    budgets: tuple[int, ...]
    notes: tuple[str, ...] = ()
    """What was left out, and why."""

    @classmethod
    def of(cls, settings: SuiteSettings) -> Self:
        flat = settings.flattened()
        generators = {
            name: GENERATORS.parse(table, name, f"generators.{name}")
            for name, table in flat.generators.items()
        }
        parsed = [MERGES.parse(table, "round-robin", "merges") for table in flat.merges]
        merges = [merge for at, merge in enumerate(parsed) if merge not in parsed[:at]]
        if not generators or not flat.budgets:
            raise InputError('suite "none" is empty: give it `budgets` and `generators`.')
        for merge in merges:
            if merge.label in merge.members:
                raise InputError(
                    f"the merge of {merge.label} alone is {merge.label} itself. Give it a second "
                    "member, or a `name`."
                )
        for label, uses in Counter(
            map(str.lower, [*generators, *(m.label for m in merges)])
        ).items():
            if uses > 1:
                raise InputError(f"two retrievers are named {label!r}. Give one another `name`.")
        require_distinct("generators", generators)
        budgets = tuple(sorted(set(flat.budgets)))
        suite = cls(generators, {merge.label: merge for merge in merges}, budgets)
        for merge in merges:
            suite._check(merge)
        return suite

    def _check(self, merge: Merge) -> None:
        if isinstance(merge, Auto) and (merge.members or merge.conceal_top):
            raise InputError("`auto` chooses among all retrievers: set only `name` or `fallback`.")
        if merge.learns and not self.validated:
            raise InputError(f"{merge.label} learns on validation, and needs a generator to fit.")
        for member in merge.sources:
            if member not in self.generators:
                role = "member" if member in merge.members else "`fallback` generator"
                raise unknown(f"{role} of {merge.label}:", member, self.generators)
            if merge.learns and member not in self.validated:
                raise InputError(
                    f"{merge.label} learns on validation, for which the imported {member} has no "
                    "lists. Give the merge fixed `weights` or `shares`, or leave that member out."
                )

    def for_data(self, has_time: bool, allow_repeats: bool) -> Self:
        """Without the generators that such data cannot support, and the merges that name them."""
        unmet_requirement = {
            name: g.unmet_requirement(has_time, allow_repeats)
            for name, g in self.generators.items()
        }
        suite = self.without(
            {name: f"it needs {what}" for name, what in unmet_requirement.items() if what}
        )
        if not suite.generators:
            raise InputError(f"no generator can run on this data. {' '.join(suite.notes)}")
        return suite

    def without(self, reasons: Mapping[str, str]) -> Self:
        reasons = dict(reasons)
        for label, merge in self.merges.items():
            if gone := [member for member in merge.sources if member in reasons]:
                reasons[label] = f"it needs {gone[0]}"
        return replace(
            self,
            generators={name: g for name, g in self.generators.items() if name not in reasons},
            merges={label: m for label, m in self.merges.items() if label not in reasons},
            notes=(*self.notes, *(f"{name} is left out: {why}." for name, why in reasons.items())),
        )

    @property
    def validated(self) -> list[str]:
        """The generators that can be fitted to the validation split."""
        return [name for name, g in self.generators.items() if not isinstance(g, Imported)]

    @property
    def needs_validation(self) -> bool:
        tunes = any(generator.tune for generator in self.generators.values())
        return tunes or any(merge.learns for merge in self.merges.values())

    @property
    def fallbacks(self) -> list[str]:
        """The generators that could serve cold users for others; `MostPopular` first."""
        names = (name for name in self.validated if not self.generators[name].personal)
        return sorted(names, key=POPULAR.__ne__)

    @property
    def horizons(self) -> int:
        """How many of a backtest's past horizons are learned from."""
        learned = (m for m in self.merges.values() if isinstance(m, Learned) and m.learns)
        return max((merge.horizons for merge in learned), default=1)

    def check_baseline(self, name: str) -> None:
        """`MostPopular` is always measured, and so need not be in the suite."""
        if name != POPULAR and name not in (retrievers := [*self.generators, *self.merges]):
            raise InputError(" ".join([str(unknown("baseline", name, retrievers)), *self.notes]))

    def members(self, merge: Merge) -> tuple[str, ...]:
        """The generators that a merge may use."""
        return merge.members or tuple(self.validated)

    def depth(self, generator: str) -> int:
        """How many items a generator must rank for every retriever that may use it."""
        largest = self.budgets[-1]
        merges = [
            merge
            for merge in self.merges.values()
            if generator in (*self.members(merge), merge.fallback)
            or (merge.learns and generator in self.fallbacks)
        ]
        if any(isinstance(merge, Auto) for merge in merges):
            merges = list(self.merges.values())
        return max(
            [largest, *(merge.member_depth(largest) + merge.conceal_top for merge in merges)]
        )

    def plans(self, learned: Mapping[str, Plan]) -> dict[str, Plan]:
        """Every retriever, the generators first. Merges that learn are taken from `learned`."""
        fixed = {name: Single(members=(name,)) for name in self.generators} | dict(self.merges)
        return {
            name: learned[name] if merge.learns else dict.fromkeys(self.budgets, merge)
            for name, merge in fixed.items()
        }
