"""Everything that is tuned, learned or chosen. These assets never read the held-out rows."""

import dagster as dg

from assets.artifacts.data import SplitArtifact
from assets.artifacts.retrieval import LearnedMergesArtifact, TuningArtifact, put_lists
from assets.artifacts.store import code_version
from assets.dataset import Dataset
from assets.defs.io import AssetIO, key, keys, schema_of, stored
from assets.defs.models import generator_identity
from recs_core.experiment.stages import learning
from recs_core.experiment.stages.tuning import tune
from recs_core.retrieval.generators import GENERATORS
from recs_core.retrieval.merges import MERGES


def tuning(dataset: Dataset, name: str) -> dg.AssetsDefinition:
    suite = dataset.suite
    generator, budget, depth = suite.generators[name], suite.budgets[-1], suite.depth(name)

    @dg.asset(
        key=key(dataset, f"tuning/{name}"),
        deps=keys(dataset, "validation"),
        description=f"The best settings of {name} on validation, and its lists there.",
        group_name="tuning",
        kinds={"numba", "parquet"},
        code_version=code_version(
            __name__, TuningArtifact, tune, settings=[generator_identity(generator), budget, depth]
        ),
    )
    @stored
    def asset(io: AssetIO) -> TuningArtifact:
        validation = io.input("validation", SplitArtifact)
        tuned = tune(generator, validation.load, budget, depth)
        io.output.put_table("trials", tuned.trials)
        put_lists(
            io.output, "lists.parquet", tuned.lists, validation.load().judged().histories, True
        )
        metadata = {"trials": len(tuned.trials), "chosen": GENERATORS.dump(tuned.generator)}
        return TuningArtifact(
            files=io.output, generator=tuned.generator, metadata=metadata | schema_of(tuned.trials)
        )

    return asset


def learned_merges(dataset: Dataset) -> dg.AssetsDefinition:
    suite, tunings = dataset.suite, {name: f"tuning/{name}" for name in dataset.suite.validated}
    merges = [MERGES.dump(merge) for merge in suite.merges.values()]

    @dg.asset(
        key=key(dataset, "learned_merges"),
        deps=keys(dataset, "validation", *tunings.values()),
        description="The members and weights of merges that learn, and Auto at each budget.",
        group_name="tuning",
        kinds={"numba", "parquet"},
        code_version=code_version(
            __name__,
            learning,
            settings=[suite.validated, merges, suite.budgets],
        ),
    )
    @stored
    def asset(io: AssetIO) -> LearnedMergesArtifact:
        lists = {name: io.input(each, TuningArtifact).lists() for name, each in tunings.items()}
        learned = learning.learn_merges(suite, io.input("validation", SplitArtifact).load(), lists)
        io.output.put_table("selection", learned.selection)
        io.output.put_table("choices", learned.choices)
        io.output.put_tables(learned.tables._asdict())
        metadata = {"choices": learned.choices.to_dicts()} | schema_of(learned.selection)
        return LearnedMergesArtifact(files=io.output, plans=learned.plans, metadata=metadata)

    return asset
