"""Fitting a generator, and ranking each block of requests with it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from recs_core.data.erased import Erased
from recs_core.data.moments import moment_name
from recs_core.data.requests import Batch
from recs_core.experiment.stage import (
    Block,
    Blocks,
    BlockStage,
    FoldStage,
    Inputs,
    Lazy,
    Output,
    Stage,
)
from recs_core.experiment.stages.splitting import Fold
from recs_core.experiment.stages.tuning import Tuned
from recs_core.notes import Note
from recs_core.numerics.host import describe_host
from recs_core.numerics.parallel import thread_map
from recs_core.numerics.stopwatch import timed
from recs_core.reading.files import read_lists
from recs_core.reading.sources import Source
from recs_core.retrieval.generator_cost import GeneratorCost
from recs_core.retrieval.generators.base import Generator, Model
from recs_core.retrieval.generators.imported import Imported
from recs_core.retrieval.own_code import OwnCode
from recs_core.retrieval.rankings import Rankings
from recs_core.splits.splitter import Split

RANKING = "ranking"
_COUNTED_REQUESTS = 300


@dataclass(frozen=True)
class Fitted:
    generator: Generator
    """With its settings after tuning."""
    model: Lazy[Model]
    cost: GeneratorCost
    seconds: float
    host: dict[str, object]
    serves_cold_users: bool = False
    """Of imported lists: whether any is for a cold user."""


@dataclass(frozen=True, eq=False)
class Fit(FoldStage[Fitted]):
    """{generator_name}, fitted on the train rows."""

    GROUP = "lists"

    split: Stage[Fold]
    generator_name: str
    generator: Generator
    tuning: Stage[Tuned] | None

    @property
    def fans_out(self) -> bool:
        return not isinstance(self.generator, OwnCode)  # its file may be only on this machine

    def run(self, inputs: Inputs) -> Output[Fitted]:
        split = inputs[self.split].load()
        generator = inputs[self.tuning].generator if self.tuning else self.generator
        # The copy has nothing cached, so the time is of all the work, and no matrix is kept.
        model, seconds = timed(lambda: Model.fit(generator, replace(split.train)))
        remarks = generator.remarks(generator.fitted_rows(split.train))
        notes = [Note("generator", f"{self.generator_name} {remark}.") for remark in remarks]
        return Output(_fitted(model, seconds, split), notes)


@dataclass(frozen=True, eq=False)
class Import(FoldStage[Fitted]):
    """The lists of {generator_name}, which another system made."""

    GROUP = "lists"

    split: Stage[Fold]
    generator_name: str
    generator: Imported
    of_every_fold: Source
    budgets: tuple[int, ...]
    timezone: str
    erased: Erased

    def fold_files(self, fold: Inputs) -> Sequence[str]:
        return [self.generator.path_at(moment_name(fold[self.split].cut or 0))]

    def run(self, inputs: Inputs) -> Output[Fitted]:
        split = inputs[self.split].load()
        lists = read_lists(self.fold_files(inputs)[0], self.generator.time, self.timezone)
        lists = lists.filter(~self.erased.among(lists["user"]))
        (arrays, skipped), seconds = timed(lambda: self.generator.index(lists, split, self.budgets))
        cold_users = split.held_out.user_ids[split.n_judged :]
        fitted = _fitted(Model(self.generator, arrays), seconds, split)
        fitted = replace(fitted, serves_cold_users=cold_users.is_in(lists["user"].implode()).any())
        counts = ", ".join(f"{n:,} {what.replace('_', ' ')}" for what, n in asdict(skipped).items())
        text = f"The imported lists of {self.generator_name} have {counts}."
        if "served" in lists:
            text += " They have times, so each held-out row meets the latest list before it."
        return Output(fitted, [Note("imported", text)])


def _fitted(model: Model, seconds: float, split: Split) -> Fitted:
    cost = GeneratorCost.of(model, split.train, split.sample(_COUNTED_REQUESTS))
    return Fitted(model.generator, Lazy.of(model), cost, seconds, describe_host())


@dataclass(frozen=True, eq=False)
class Rank(BlockStage):
    """Each request's top {depth} from {generator_name}. Smaller budgets take a prefix."""

    GROUP = "lists"
    KEEPS_SCORES = True

    generator_name: str
    model: Stage[Fitted]
    depth: int

    def load(self, fold: Inputs) -> Model:
        return fold[self.model].model.load()

    def run_block(self, fold: Inputs, split: Split, loaded: Model, number: int) -> Output[Block]:
        requests = split.batch(split.blocks[number]).requests
        lists = loaded.rank(split.train, requests, split.item_filter, self.depth)
        return Output({RANKING: lists})


def ranked_block(
    fold: Inputs, rankings: Mapping[str, Stage[Blocks]], split: Split, number: int
) -> tuple[Batch, Rankings]:
    """A block's requests, and every generator's ranking for them."""
    batch = split.batch(split.blocks[number])
    blocks = [fold[stage].block(number) for stage in rankings.values()]
    lists = thread_map(lambda block: block[RANKING], blocks)
    return batch, Rankings.of(dict(zip(rankings, lists, strict=True)), split.train, batch.requests)
