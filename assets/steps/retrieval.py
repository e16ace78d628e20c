"""models → rankings → candidates. Users go through in fixed blocks, here or on a cluster."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

import polars as pl

from assets.codecs import (
    get_lists,
    get_model,
    get_split,
    put_lists,
    put_model,
)
from assets.dataset import Dataset
from assets.host import describe_host
from assets.reading import read_lists
from assets.step import Check, Run, Step, digest
from assets.steps.data import files_at, stamp_of
from assets.store import Artifact, Draft
from recs_core.evaluation.integrity import faulty_lists
from recs_core.generators import GENERATORS, Custom, Generator, Imported, Model
from recs_core.interactions import Interactions
from recs_core.kernels import compile_seconds
from recs_core.merges import MERGES, Plan, parse_plan
from recs_core.merges.base import home_budget, lists_at
from recs_core.parallel import spread, thread_map
from recs_core.pool import Pool
from recs_core.progress import with_progress
from recs_core.split import Split


def identity(generator: Generator) -> list[object]:
    """All that tells one generator from another, the code of a user's own included."""
    code = generator.code() if isinstance(generator, Custom) else b""
    searched = list(generator.search_space(has_time=True).items())  # in order, which matters
    return [GENERATORS.dump(generator), hashlib.sha256(code).hexdigest(), searched]


def model(dataset: Dataset, name: str, split: Step, tuning: Step | None) -> Step:
    given = dataset.suite.generators[name]
    path = given.path if isinstance(given, Imported) else None

    def build(run: Run, draft: Draft) -> None:
        rows = get_split(run.get(split))
        generator = GENERATORS.parse(run.get(tuning).facts["generator"]) if tuning else given
        started = time.perf_counter()
        with compile_seconds() as compiling:
            if isinstance(generator, Imported):
                arrays, skipped = generator.index(read_lists(generator.path), rows)
                fitted, faults = Model(generator, arrays), asdict(skipped)
                listed = ", ".join(f"{n:,} {what.replace('_', ' ')}" for what, n in faults.items())
                draft.note(f"The imported lists of {name} have {listed}.")
                draft.show(**faults)
            else:
                fitted = Model.fit(generator, replace(rows.train))  # so its time includes R
        seconds = time.perf_counter() - started - sum(compiling)
        put_model(draft, fitted)
        draft.facts |= {"fit_seconds": seconds, "host": describe_host()}
        draft.facts["identity"] = identity(generator)
        if getattr(generator, "max_items", rows.train.n_items) < rows.train.n_items:
            modelled = (
                f"{len(fitted.arrays['items']):,} most popular of {rows.train.n_items:,} items"
            )
            draft.note(f"{name} models only the {modelled} (`max_items`).")
        size = sum(array.nbytes for array in fitted.arrays.values())
        draft.show(settings=draft.facts["generator"], megabytes=round(size / 1e6, 2))

    return Step(
        dataset.name,
        f"models/{name}",
        f"{name}, fitted on the train rows.",
        build,
        [split, tuning] if tuning else [split],
        identity(given),
        group="models",
        kinds=["numba", "numpy"],
        files=lambda _: files_at(path),
        stamp=stamp_of(path),
    )


def rankings(dataset: Dataset, name: str, split: Step, model: Step) -> Step:
    depth = dataset.suite.depth(name)

    def build(run: Run, draft: Draft) -> None:
        stored_split, stored_model, address = run.get(split), run.get(model), draft.address

        def rank(loaded: tuple[Split, Model], block: int) -> Draft:
            rows, fitted = loaded
            histories = rows.block(rows.blocks[block]).histories
            lists = fitted.rank(rows.train, histories, rows.rules, depth)
            put_lists(part := Draft(address), f"block{block}", lists, histories, scores=True)
            return part

        rows = get_split(stored_split)
        blocks = range(len(rows.blocks))
        parts = spread(rank, lambda: (get_split(stored_split), get_model(stored_model)), blocks)
        for part in with_progress(f"rankings/{name}, blocks of users", parts, len(blocks)):
            draft.join(part)
        draft.facts["columns"] = LIST_COLUMNS | {"scores": "List(Float64)"}
        draft.show(users=rows.held_out.n_users, depth=depth)

    return Step(
        dataset.name,
        f"rankings/{name}",
        f"Each user's top {depth} from {name}. Smaller budgets take a prefix.",
        build,
        [split, model],
        depth,
        group="rankings",
    )


LIST_COLUMNS = {"user_id": "String", "judged": "Boolean", "items": "List(Int32)"}


@dataclass(frozen=True)
class Ranked:
    """The steps that every retriever's lists come from."""

    dataset: Dataset
    split: Step
    rankings: Mapping[str, Step]
    learning: Step | None

    @property
    def steps(self) -> list[Step]:
        return [*self.rankings.values(), *filter(None, [self.learning])]

    def plans(self, run: Run) -> dict[str, Plan]:
        learned = run.get(self.learning).facts["plans"] if self.learning else {}
        return self.dataset.suite.plans({name: parse_plan(plan) for name, plan in learned.items()})

    def stored(self, run: Run) -> dict[str, Artifact]:
        return {name: run.get(step) for name, step in self.rankings.items()}


def load_pool(
    rankings: Mapping[str, Artifact], block: int, train: Interactions, histories: Interactions
) -> Pool:
    lists = thread_map(lambda artifact: get_lists(artifact, f"block{block}"), rankings.values())
    return Pool.of(dict(zip(rankings, lists, strict=True)), train, histories)


def merged_name(retriever: str, block: int) -> str:
    return f"{digest(retriever)[:8]}-block{block}"


def candidates(ranked: Ranked, n: int) -> Step:
    suite = ranked.dataset.suite

    def build(run: Run, draft: Draft) -> None:
        stored_split, rankings, address = run.get(ranked.split), ranked.stored(run), draft.address
        plans = ranked.plans(run)
        here = [name for name in suite.merges if home_budget(plans[name], n) == n]

        def merge(split: Split, block: int) -> tuple[Draft, pl.DataFrame]:
            histories, part = split.block(split.blocks[block]).histories, Draft(address)
            pool = load_pool(rankings, block, split.train, histories)

            def keep(name: str) -> pl.DataFrame:
                lists = lists_at(plans[name], pool, n)
                if name in here:
                    put_lists(part, merged_name(name, block), lists, histories, scores=False)
                faults = faulty_lists(lists, histories, split.rules, n)
                return faults.select(pl.lit(name).alias("retriever"), pl.all())

            return part, pl.concat(thread_map(keep, [*rankings, *here]))

        blocks, faults = range(len(get_split(stored_split).blocks)), []
        parts = spread(merge, lambda: get_split(stored_split), blocks)
        for part, found in with_progress(f"candidates/n{n}, blocks of users", parts, len(blocks)):
            draft.join(part)
            faults.append(found)
        draft.facts["columns"] = LIST_COLUMNS
        draft.put_table("valid_lists", pl.concat(faults))
        draft.show(retrievers=len(plans), stored_here=len(here))

    fixed = (dict.fromkeys(suite.budgets, m) for m in suite.merges.values() if not m.learns)
    return Step(
        ranked.dataset.name,
        f"candidates/n{n}",
        f"Every retriever's {n} candidates for each user. A list that is the start of a longer "
        "one is stored and checked there.",
        build,
        ranked.steps,
        [[MERGES.dump(plan[n]), home_budget(plan, n) == n] for plan in fixed],
        group="candidates",
        checks=[Check.of_integrity("valid_lists", "Lists are distinct, unseen and within budget.")],
    )


def list_files(
    run: Run, ranked: Ranked, candidates: Mapping[int, Step]
) -> dict[tuple[str, int], list[str]]:
    """For each retriever and budget, the file of each block whose lists start with that cell's."""
    blocks = range(len(get_split(run.get(ranked.split)).blocks))
    files = {}
    for name, plan in ranked.plans(run).items():
        for n in plan:
            if name in ranked.rankings:
                step, names = ranked.rankings[name], [f"block{block}" for block in blocks]
            else:
                step = candidates[home_budget(plan, n)]
                names = [merged_name(name, block) for block in blocks]
            files[name, n] = [run.get(step).path(f"{each}.parquet") for each in names]
    return files
