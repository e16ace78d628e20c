"""models → rankings. Users are ranked in fixed blocks, here or on a cluster."""

import dagster as dg

from assets.artifacts.base import Artifact
from assets.artifacts.code import code_digest
from assets.artifacts.data import SplitArtifact
from assets.artifacts.retrieval import ModelArtifact, TuningArtifact, put_lists
from assets.artifacts.storage import ArtifactFiles
from assets.artifacts.store import SOURCES, code_version
from assets.dataset import Dataset
from assets.defs.folds import by_fold
from assets.defs.io import FoldInputs, key, keys, stored
from assets.host import describe_host
from recs_core.experiment.stages import fitting
from recs_core.numerics.parallel import distribute
from recs_core.progress import with_progress
from recs_core.reading.files import read_lists
from recs_core.retrieval.generators import GENERATORS, Custom, Generator, Imported, Model
from recs_core.splits.splitter import Split
from recs_core.splits.time_cut import moment_name


def generator_identity(generator: Generator) -> list[object]:
    """All that tells one generator from another: its code, its settings and what tuning tries."""
    space = list(generator.search_space(has_time=True).items())  # the order matters
    code = [code_digest(type(generator).__module__), generator.own_code(), generator.libraries()]
    return [code, GENERATORS.dump(generator), space]


def model(dataset: Dataset, name: str) -> dg.AssetsDefinition:
    given = dataset.suite.generators[name]
    sources = [given.path_at("*")] if isinstance(given, Imported) else []

    def lists_of(fold: FoldInputs) -> list[str]:
        cut = fold.input("split", SplitArtifact).cut
        return [given.path_at(moment_name(cut or 0))] if isinstance(given, Imported) else []

    @dg.asset(
        key=key(dataset, f"models/{name}"),
        deps=keys(dataset, "split", *([f"tuning/{name}"] if given.tune else [])),
        description=f"{name}, fitted on the train rows.",
        group_name="lists",
        kinds={"numba", "numpy"},
        metadata={SOURCES: sources},
        code_version=code_version(
            __name__, ModelArtifact, fitting, settings=generator_identity(given), sources=sources
        ),
    )
    @stored
    @by_fold(sources=lists_of, fan_out=not isinstance(given, Imported | Custom))
    def asset(fold: FoldInputs, output: ArtifactFiles) -> ModelArtifact:
        split = fold.input("split", SplitArtifact).load()
        generator = fold.input(f"tuning/{name}", TuningArtifact).generator if given.tune else given
        if isinstance(generator, Imported):
            fitted = fitting.index(name, generator, read_lists(*lists_of(fold)), split)
        else:
            fitted = fitting.fit(name, generator, split.train)
        output.put_arrays("model", fitted.model.arrays)
        size = generator.served_bytes(fitted.model.arrays, split.train)
        return ModelArtifact(
            files=output,
            generator=generator,
            fit_seconds=fitted.seconds,
            nbytes=size,
            host=describe_host(),
            own_code=generator.own_code(),
            notes=list(fitted.notes),
            metadata={"settings": GENERATORS.dump(generator), "megabytes": round(size / 1e6, 2)},
        )

    return asset


def rankings(dataset: Dataset, name: str) -> dg.AssetsDefinition:
    depth = dataset.suite.depth(name)

    @dg.asset(
        key=key(dataset, f"rankings/{name}"),
        deps=keys(dataset, "split", f"models/{name}"),
        description=f"Each user's top {depth} from {name}. Smaller budgets take a prefix.",
        group_name="lists",
        kinds={"numba", "parquet"},
        code_version=code_version(__name__, put_lists, fitting, settings=depth),
    )
    @stored
    @by_fold()
    def asset(fold: FoldInputs, output: ArtifactFiles) -> Artifact:
        split = fold.input("split", SplitArtifact)
        model = fold.input(f"models/{name}", ModelArtifact)
        address, blocks = output.address, range(len(split.load().blocks))

        def rank(loaded: tuple[Split, Model], block: int) -> ArtifactFiles:
            (rows, fitted), part = loaded, ArtifactFiles(address)
            histories = rows.block(rows.blocks[block]).histories
            lists = fitting.rank(fitted, rows, histories, depth)
            put_lists(part, f"block{block}.parquet", lists, histories, scores=True)
            return part

        parts = distribute(rank, lambda: (split.load(), model.load()), blocks)
        for part in with_progress(f"rankings/{name}, blocks of users", parts, len(blocks)):
            output.join(part)
        metadata = {"users": split.load().held_out.n_users, "depth": depth}
        return Artifact(files=output, metadata=metadata)

    return asset
