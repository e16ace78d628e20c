"""Everything that is tuned, learned or chosen. These steps never read the held-out rows."""

from collections.abc import Mapping
from dataclasses import asdict

from assets.codecs import get_lists, get_split, put_lists, put_split
from assets.dataset import Dataset
from assets.step import Run, Step
from assets.steps.data import splitter
from assets.steps.retrieval import identity
from assets.store import Draft
from recs_core.evaluation.shortlist import shortlist
from recs_core.generators import GENERATORS
from recs_core.learning import learn
from recs_core.merges import MERGES, dump_plan
from recs_core.tuning import tune


def validation_split(dataset: Dataset, split: Step) -> Step:
    def build(run: Run, draft: Draft) -> None:
        outer = run.get(split)
        inner = splitter(dataset, outer).validation(get_split(outer))
        put_split(draft, inner)
        draft.facts["columns"] = outer.facts["columns"]
        draft.show(**asdict(inner.counts))

    description = "The train rows, split again by the same rule."
    return Step(
        dataset.name, "validation", description, build, [split], group="tuning", kinds=["numpy"]
    )


def tuning(dataset: Dataset, name: str, validation: Step) -> Step:
    generator, suite = dataset.suite.generators[name], dataset.suite

    def build(run: Run, draft: Draft) -> None:
        split = get_split(run.get(validation))
        tuned = tune(generator, split, suite.budgets[-1], suite.depth(name))
        draft.put_table("trials", tuned.trials)
        histories = split.block(slice(split.counts.judged_users)).histories
        put_lists(draft, "lists", tuned.lists, histories, scores=True)
        draft.facts["generator"] = GENERATORS.dump(tuned.generator)
        draft.show(trials=len(tuned.trials), chosen=draft.facts["generator"])

    return Step(
        dataset.name,
        f"tuning/{name}",
        f"The best settings of {name} on validation, and its lists there.",
        build,
        [validation],
        [identity(generator), suite.budgets[-1], suite.depth(name)],
        group="tuning",
    )


def learning(dataset: Dataset, validation: Step, tunings: Mapping[str, Step]) -> Step:
    suite = dataset.suite

    def build(run: Run, draft: Draft) -> None:
        rankings = {name: get_lists(run.get(step), "lists") for name, step in tunings.items()}
        learned = learn(suite, get_split(run.get(validation)), rankings)
        draft.put_table("selection", learned.selection)
        draft.put_table("choices", learned.choices)
        draft.put_table("shortlist", shortlist(learned.measures, dataset.decision))
        draft.facts["plans"] = {name: dump_plan(plan) for name, plan in learned.plans.items()}
        draft.show(choices=learned.choices.to_dicts())

    return Step(
        dataset.name,
        "learned_merges",
        "The members and weights of merges that learn, and what Auto is at each budget.",
        build,
        [validation, *tunings.values()],
        [[MERGES.dump(merge) for merge in suite.merges.values()], suite.budgets, dataset.decision],
        group="tuning",
    )
