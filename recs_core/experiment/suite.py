"""What is benchmarked: generators, merges of them, and budgets."""

import tomllib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from importlib.resources import files
from operator import attrgetter
from typing import Annotated, Any, Self

from pydantic import Field, field_validator

from recs_core.data.placements import Placement
from recs_core.errors import InputError, unknown
from recs_core.rankers.ranker import RankerSettings
from recs_core.retrieval.generators import GENERATORS, Custom, Generator, Imported, MostPopular
from recs_core.retrieval.generators.content import Content
from recs_core.retrieval.generators.segment_popular import SegmentPopular
from recs_core.retrieval.merges import MERGES, Auto, Merge, Single
from recs_core.retrieval.merges.learned import Learned
from recs_core.retriever.recipe import Recipe, Variant
from recs_core.settings import Name, Settings, require_distinct

POPULAR = MostPopular.KIND
MAX_BUDGET = 10_000
SUITES = ("reference", "standard", "full", "neural", "none")


class SuiteSettings(Settings):
    """A built-in suite, with generators changed or added, merges added, and other budgets."""

    suite: str | None = None
    """By default, `standard` for a user's own log and `reference` for a built-in one."""
    budgets: (
        Annotated[list[Annotated[int, Field(ge=1, le=MAX_BUDGET)]], Field(min_length=1)] | None
    ) = None
    generators: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    merges: list[dict[str, Any]] = Field(default_factory=list)
    ranker: RankerSettings | None = None

    @field_validator("ranker", mode="before")
    @classmethod
    def _on_or_off(cls, given: object) -> object:
        return ({} if given else None) if isinstance(given, bool) else given

    def flattened(self, placement: Placement = Placement.USER) -> "SuiteSettings":
        """The same suite, with nothing left to inherit."""
        if (name := self.suite or "reference") not in SUITES:
            raise unknown("suite", name, SUITES)
        if name == "none":
            return self
        text = files(__package__).joinpath("suites", f"{name}.toml").read_text("utf-8")
        table: dict[str, Any] = {"suite": "none"} | tomllib.loads(text)
        with_context = table.pop("with_context", {})
        base = SuiteSettings.parse(table | (with_context if placement.has_context else {}))
        base = base.flattened(placement)
        own = {key: changed(base.generators.get(key, {}), g) for key, g in self.generators.items()}
        return SuiteSettings(
            suite="none",
            budgets=self.budgets or base.budgets,
            generators=base.generators | own,
            merges=[*filter(self._lacks, base.merges), *self.merges],
        )

    def _lacks(self, merge: dict[str, Any]) -> bool:
        """A user's own merge that learns takes the place of the suite's of the same name."""
        inherited = _parsed(merge)
        own = (_parsed(table).label for table in self.merges)
        return not (inherited.learns and inherited.label in own)


def _parsed(merge: dict[str, Any]) -> Merge:
    return MERGES.parse(merge, "round-robin", "merges")


def changed(generator: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A generator's table with some changes. What they set is no longer tuned."""
    if changes.get("kind") in {Custom.KIND, Imported.KIND} - {generator.get("kind")}:
        return changes  # the user's own, which only has the name of one of ours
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
    ranker: RankerSettings | None = None
    unlisted: tuple[str, ...] = ()
    """`MostPopular`, if the settings lack it. It may still be the baseline or the fallback."""

    @classmethod
    def of(cls, settings: SuiteSettings, placement: Placement = Placement.USER) -> Self:
        flat = settings.flattened(placement)
        generators = {
            name: GENERATORS.parse(table, name, f"generators.{name}")
            for name, table in flat.generators.items()
        }
        parsed = [_parsed(table) for table in flat.merges]
        merges = [merge for at, merge in enumerate(parsed) if merge not in parsed[:at]]
        if not generators or not flat.budgets:
            raise InputError('suite "none" is empty: give it `budgets` and `generators`.')
        for merge in merges:
            if merge.label in merge.members:
                raise InputError(
                    f"the merge of {merge.label} alone is {merge.label} itself. Give it a second "
                    "member, or a `name`."
                )
        labels = [*generators, *(merge.label for merge in merges)]
        for label, uses in Counter(map(str.lower, labels)).items():
            if uses > 1:
                raise InputError(f"two retrievers are named {label!r}. Give one another `name`.")
        require_distinct("generators", generators)
        budgets = tuple(sorted(set(flat.budgets)))
        suite = cls(
            generators, {merge.label: merge for merge in merges}, budgets, ranker=settings.ranker
        )
        for merge in merges:
            suite._check(merge)
        return suite

    def _check(self, merge: Merge) -> None:
        if isinstance(merge, Auto) and (merge.members or merge.conceal_top):
            raise InputError("`auto` chooses among all retrievers: set only `name` or `fallback`.")
        if merge.learns and not self.validated:
            raise InputError(f"{merge.label} learns on validation, and needs a generator to fit.")
        for member in Recipe.of(merge).sources:
            if member not in self.generators:
                role = "member" if member in merge.members else "`fallback` generator"
                error = unknown(f"{role} of {merge.label}:", member, self.generators)
                how = f" To add it to the suite, write [generators.{member}]."
                raise InputError(f"{error}{how if member in GENERATORS.kinds else ''}")
            if merge.learns and member not in self.validated:
                raise InputError(
                    f"{merge.label} learns on validation, for which the imported {member} has no "
                    "lists. Give the merge fixed `weights` or `shares`, or leave that member out."
                )

    def for_data(
        self,
        has_time: bool,
        allow_repeats: bool,
        attributes: Collection[str] = (),
        placement: Placement = Placement.USER,
    ) -> Self:
        """Without the generators that such data cannot support, and the merges that name them.

        `attributes` may hold "items" and "users".
        """

        def unmet_requirement(generator: Generator) -> str | None:
            if generator.NEEDS_ATTRIBUTES not in (None, *attributes):
                return f"attributes of {generator.NEEDS_ATTRIBUTES}"
            if generator.NEEDS_USER and not placement.knows_user:
                return "a user, whom this placement does not know"
            return generator.unmet_requirement(has_time, allow_repeats)

        unmet = {name: unmet_requirement(each) for name, each in self.generators.items()}
        suite = self.without({name: f"it needs {what}" for name, what in unmet.items() if what})
        if not suite.generators:
            raise InputError(f"no generator can run on this data. {' '.join(suite.notes)}")
        known = [what for what in attributes if what != "users" or placement.knows_user]
        return suite._with_features_of(known)

    def _with_features_of(self, attributes: Collection[str]) -> Self:
        """A ranker always gets the opinions of the generators that go by attributes."""
        if not self.ranker:
            return self
        own = {g.KIND: g for g in (Content(), SegmentPopular()) if g.NEEDS_ATTRIBUTES in attributes}
        features = tuple(dict.fromkeys([*self.ranker.features, *own]))
        ranker = self.ranker.model_copy(update={"features": features})
        return replace(self._adding(own), ranker=ranker)

    def _adding(self, generators: Mapping[str, Generator]) -> Self:
        new = {name: each for name, each in generators.items() if name not in self.generators}
        return replace(self, generators={**self.generators, **new})

    @property
    def needs_sessions(self) -> bool:
        return any(generator.needs_sessions for generator in self.generators.values())

    @property
    def uses_attributes(self) -> bool:
        users = (g.NEEDS_ATTRIBUTES or g.WANTS_ATTRIBUTES for g in self.generators.values())
        return bool(self.ranker) or any(users)

    def without(self, reasons: Mapping[str, str]) -> Self:
        reasons = dict(reasons)
        for label, merge in self.merges.items():
            if gone := [member for member in Recipe.of(merge).sources if member in reasons]:
                reasons[label] = f"it needs {gone[0]}"
        return replace(
            self,
            generators={name: g for name, g in self.generators.items() if name not in reasons},
            merges={label: m for label, m in self.merges.items() if label not in reasons},
            notes=(*self.notes, *(f"{name} is left out: {why}." for name, why in reasons.items())),
        )

    @property
    def imported(self) -> list[str]:
        return [name for name, each in self.generators.items() if isinstance(each, Imported)]

    @property
    def validated(self) -> list[str]:
        """The generators that can be fitted to the validation split."""
        return [name for name in self.generators if name not in self.imported]

    @property
    def refittable(self) -> Self:
        """The first stage without imported lists, which belong to one split."""
        return replace(self.without(dict.fromkeys(self.imported, "")), ranker=None)

    @property
    def retrievers(self) -> dict[str, Merge]:
        """Every one as a merge, the generators first."""
        return {name: Single(members=(name,)) for name in self.generators} | dict(self.merges)

    @property
    def learning_merges(self) -> dict[str, Merge]:
        """Those that are fitted, each with the members that it may pick from."""
        return {
            name: merge.with_params(members=self.members(merge))
            for name, merge in self.merges.items()
            if merge.learns and not isinstance(merge, Auto)
        }

    @property
    def advised_variant(self) -> Variant:
        return Variant.RANKED if self.ranker else Variant.WITH_FALLBACK

    @property
    def advice_basis(self) -> str:
        """The rows by which the advice picks among retrievers that no verdict separates."""
        return "validation" if self.needs_validation else "held-out"

    @property
    def needs_validation(self) -> bool:
        tunes = any(generator.tune for generator in self.generators.values())
        return bool(self.ranker) or tunes or any(merge.learns for merge in self.merges.values())

    @property
    def fallbacks(self) -> list[str]:
        """The generators that could serve cold users for others; `MostPopular` first."""
        names = [name for name in self.validated if not self.generators[name].personal]
        listed = [name for name in names if name not in self.unlisted]
        return sorted(listed or names, key=lambda name: name != POPULAR)

    @property
    def horizons(self) -> int:
        """How many of a backtest's past horizons are learned from."""
        learned = (m for m in self.merges.values() if isinstance(m, Learned) and m.learns)
        return max([self.ranker.horizons if self.ranker else 1, *(m.horizons for m in learned)])

    def against(self, baseline: str) -> Self:
        """Checked for this baseline, and with `MostPopular` whether it is listed or not."""
        suite = self
        if POPULAR.lower() not in map(str.lower, self.retrievers):
            suite = replace(self._adding({POPULAR: MostPopular()}), unlisted=(POPULAR,))
        suite._require("baseline", baseline, suite.retrievers)
        if self.ranker:
            suite._check_ranker(self.ranker, baseline)
        return suite

    def _require(self, role: str, name: str, among: Collection[str]) -> None:
        if name not in among:
            raise InputError(" ".join([str(unknown(role, name, among)), *self.notes]))

    def _check_ranker(self, ranker: RankerSettings, baseline: str) -> None:
        ranker.learner()
        for name in ranker.features:
            self._require("generator in ranker.features:", name, self.generators)
        for name in ranker.retrievers:
            self._require("retriever in ranker.retrievers:", name, [*self.generators, *self.merges])
        for name in (baseline, *ranker.retrievers, *ranker.features):
            if set(self.imported) & set(Recipe.of(self.retrievers[name]).sources):
                raise InputError(
                    f"the ranker learns on validation, for which {name} has no lists, since they "
                    "are imported. Make it a `Custom` generator, or leave out the ranker."
                )

    def members(self, merge: Merge) -> tuple[str, ...]:
        """The generators that a merge may use."""
        return merge.members or tuple(name for name in self.validated if name not in self.unlisted)

    def depth(self, generator: str) -> int:
        """How many items a generator must rank for every retriever that may use it."""
        largest = self.budgets[-1]
        fallbacks = {*self.fallbacks, *(merge.fallback for merge in self.merges.values())}
        depths = [largest]
        for merge in self.merges.values():
            if generator in self.members(merge):
                depths.append(merge.member_depth(largest) + merge.conceal_top)
            if generator in fallbacks:
                depths.append(largest + merge.conceal_top)
        return max(depths)

    def origin_of(self, name: str, served: Merge) -> str:
        """The retriever that an export of this name was made from. `Auto` stands for its choice."""
        if name in self.retrievers and not isinstance(self.retrievers[name], Auto):
            return name
        identity = attrgetter("KIND", "name", "conceal_top")
        for own, merge in self.retrievers.items():
            is_alike = identity(merge) == identity(served)
            could_use = set(served.members) <= set(self.members(merge))
            if is_alike and (could_use if merge.learns else merge.members == served.members):
                return own
        return name
