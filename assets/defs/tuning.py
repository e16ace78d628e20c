"""Everything that is tuned, learned or chosen. These assets never read the held-out rows."""

from collections.abc import Iterator

import dagster as dg

from assets.artifacts.data import SplitArtifact
from assets.artifacts.retrieval import LearnedMergesArtifact, TuningArtifact, put_lists
from assets.artifacts.storage import ArtifactFiles
from assets.artifacts.store import code_version
from assets.dataset import Dataset
from assets.defs.folds import by_fold
from assets.defs.io import FoldInputs, key, keys, schema_of, stored
from assets.defs.models import generator_identity
from recs_core.experiment.stages import learning, splitting
from recs_core.experiment.stages.tuning import earlier_lists, tune
from recs_core.retrieval.generators import GENERATORS
from recs_core.retrieval.merges import MERGES
from recs_core.splits.splitter import Split


def tuning(dataset: Dataset, name: str) -> dg.AssetsDefinition:
    suite = dataset.suite
    generator, budget, depth = suite.generators[name], suite.budgets[-1], suite.depth(name)
    horizons = suite.horizons if dataset.rule.period else 1

    @dg.asset(
        key=key(dataset, f"tuning/{name}"),
        deps=keys(dataset, "validation"),
        description=f"The best settings of {name} on validation, and its lists there.",
        group_name="tuning",
        kinds={"numba", "parquet"},
        code_version=code_version(
            __name__,
            TuningArtifact,
            tune,
            settings=[generator_identity(generator), budget, depth, horizons],
        ),
    )
    @stored
    @by_fold()
    def asset(fold: FoldInputs, output: ArtifactFiles) -> TuningArtifact:
        tuned = tune(generator, fold.input("validation", SplitArtifact).load, budget, depth)
        output.put_table("trials", tuned.trials)
        for number, split in enumerate(_horizons(dataset, fold)):
            lists = earlier_lists(tuned.generator, split, depth) if number else tuned.lists
            histories = split.block(slice(None)).histories
            put_lists(output, f"lists{number}.parquet", lists, histories, scores=True)
        metadata = {"trials": len(tuned.trials), "chosen": GENERATORS.dump(tuned.generator)}
        return TuningArtifact(
            files=output, generator=tuned.generator, metadata=metadata | schema_of(tuned.trials)
        )

    return asset


def load_horizons(dataset: Dataset, fold: FoldInputs) -> list[learning.Horizon]:
    """For an asset that depends on `validation` and on every `tuning`."""
    tuned = {g: fold.input(f"tuning/{g}", TuningArtifact) for g in dataset.suite.validated}
    return [
        learning.Horizon(split, {name: each.lists(number) for name, each in tuned.items()})
        for number, split in enumerate(_horizons(dataset, fold))
    ]


def _horizons(dataset: Dataset, fold: FoldInputs) -> Iterator[Split]:
    """The validation split, and any earlier ones that a backtest learns from."""
    validation = fold.input("validation", SplitArtifact)
    splitter = dataset.splitter(validation.eligible())
    yield validation.load()
    yield from splitting.earlier_splits(splitter, validation.load(), dataset.suite.horizons)


def learned_merges(dataset: Dataset) -> dg.AssetsDefinition:
    suite, tunings = dataset.suite, [f"tuning/{name}" for name in dataset.suite.validated]
    merges = [MERGES.dump(merge) for merge in suite.merges.values()]

    @dg.asset(
        key=key(dataset, "learned_merges"),
        deps=keys(dataset, "validation", *tunings),
        description="The members and weights of merges that learn, the fallback, and Auto.",
        group_name="tuning",
        kinds={"numba", "parquet"},
        code_version=code_version(
            __name__,
            learning,
            settings=[suite.validated, merges, suite.budgets],
        ),
    )
    @stored
    @by_fold(fan_out=True)
    def asset(fold: FoldInputs, output: ArtifactFiles) -> LearnedMergesArtifact:
        learned = learning.learn_merges(suite, load_horizons(dataset, fold))
        output.put_tables({"selection": learned.selection, "choices": learned.choices})
        output.put_tables(learned.tables._asdict())
        metadata = {"choices": learned.choices.to_dicts(), "fallback": learned.fallback}
        return LearnedMergesArtifact(
            files=output,
            plans=learned.plans,
            fallback=learned.fallback,
            crossed=learned.crossed,
            metadata=metadata | schema_of(learned.selection),
        )

    return asset
