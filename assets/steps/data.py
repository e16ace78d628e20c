"""raw → interactions → split, and the item titles."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import polars as pl

from assets import movielens
from assets.codecs import fingerprint, get_interactions, put_interactions, put_split
from assets.dataset import Dataset
from assets.demo import Demo
from assets.reading import list_files, read_item_ids, read_log, read_titles
from assets.step import Check, Run, Step, stamps
from assets.store import Artifact, Draft
from recs_core.errors import InputError
from recs_core.evaluation.integrity import leaking_rows, overlapping_rows
from recs_core.interactions import Interactions
from recs_core.logs import Log, LogSettings, clean
from recs_core.progress import log
from recs_core.split import Splitter
from recs_core.splits import SPLITS


def files_at(*paths: str | None) -> list[Path]:
    return [file for path in paths if path for file in list_files(path)]


def stamp_of(*paths: str | None) -> object:
    with suppress(InputError, OSError):
        return stamps(files_at(*paths))
    return None


def _release(run: Run, dataset: Dataset) -> movielens.Files | None:
    def fetch() -> movielens.Files:
        files = movielens.fetch(str(dataset.source), log.info)
        log.info("%s: using %s", dataset.name, files.origin)
        return files

    return run.once(dataset.source, fetch) if dataset.source in movielens.RELEASES else None


def _demo(dataset: Dataset) -> Demo | None:
    return (dataset.settings.demo or Demo()) if dataset.source == "demo" else None


def raw(dataset: Dataset) -> Step:
    own = dataset.settings

    def files(run: Run) -> Sequence[Path]:
        release = _release(run, dataset)
        return [*([release.ratings] if release else []), *files_at(own.path, own.test)]

    def build(run: Run, draft: Draft) -> None:
        release, found = _release(run, dataset), files(run)
        draft.facts["official"] = bool(release and release.official)
        origin = release.origin if release else own.path or "generated from a seed: synthetic"
        draft.show(origin=origin, files=len(found), bytes=sum(f.stat().st_size for f in found))

    return Step(
        dataset.name,
        "raw",
        "The log as it is on disk, identified by its content.",
        build,
        settings=[dataset.source, _demo(dataset), stamp_of(own.test) and len(files_at(own.test))],
        kinds=["file"],
        files=files,
        stamp=stamp_of(own.path, own.test),
    )


def titles(dataset: Dataset, raw: Step) -> Step:
    def files(run: Run) -> Sequence[Path]:
        release = _release(run, dataset)
        return files_at(dataset.titles) or ([release.titles] if release and release.titles else [])

    def build(run: Run, draft: Draft) -> None:
        tables = [read_titles(str(file)) for file in files(run)]
        if not tables:
            demo = _demo(dataset)
            tables = [demo.titles() if demo else pl.DataFrame(schema={"item": str, "title": str})]
        table = pl.concat(tables).unique("item", keep="first", maintain_order=True)
        draft.put_table("titles", table)
        draft.show(titles=len(table))

    return Step(
        dataset.name,
        "titles",
        "Item titles, for the report. No model sees them.",
        build,
        [raw],
        group="results",
        kinds=["polars", "parquet"],
        files=files,
        stamp=stamp_of(dataset.titles),
    )


def interactions(dataset: Dataset, raw: Step) -> Step:
    own = dataset.settings
    reading = LogSettings(**own.model_dump(include=set(LogSettings.model_fields)))

    def read(run: Run) -> Log:
        if demo := _demo(dataset):
            return clean(demo.log().with_columns(pl.col("time").cast(pl.Datetime("ns"))), reading)
        release = _release(run, dataset)
        return read_log(str(release.ratings if release else own.path), reading)

    def build(run: Run, draft: Draft) -> None:
        logs = {"rows": read(run)}
        if own.test:  # a minimum count is about what there is to learn from
            no_minimum = reading.model_copy(update={"min_user_rows": 1, "min_item_rows": 1})
            logs["test"] = read_log(own.test, no_minimum)
        parts = {
            name: Interactions.from_rows(each.rows, own.binarize) for name, each in logs.items()
        }
        dropped = sum((Counter(each.dropped) for each in logs.values()), Counter[str]())
        for name, rows in parts.items():
            put_interactions(draft, name, rows)
        roles = ", ".join(f"{role} = {column}" for role, column in logs["rows"].roles.items())
        figures = {
            "fingerprint": fingerprint(*parts.values()),
            "rows_read": sum(each.rows_read for each in logs.values()),
            "rows_dropped": dropped.total(),
        }
        draft.facts |= {"figures": figures, "dropped": dropped}
        # How the file was laid out is no part of the results, so it is said but not published.
        draft.facts["reading"] = (
            [] if dataset.source else [f"Columns: {roles}.", *logs["rows"].notes]
        )
        draft.facts["columns"] = {
            name: str(kind) for name, kind in logs["rows"].rows.schema.items()
        }
        draft.note(*(f"Dropped {count:,} rows: {reason}." for reason, count in dropped.items()))
        draft.show(
            **figures, columns=roles, users=parts["rows"].n_users, items=parts["rows"].n_items
        )

    return Step(
        dataset.name,
        "interactions",
        "The cleaned rows, with ids indexed, in order of user and time.",
        build,
        [raw],
        reading.model_dump(),
        kinds=["polars", "numpy"],
    )


def splitter(dataset: Dataset, split: Artifact) -> Splitter:
    """The splitter that made a `split` artifact."""
    eligible = split.table("eligible")["item"] if split.has_table("eligible") else None
    own = dataset.settings
    return Splitter(dataset.rule, own.allow_repeats, eligible, own.sample_users)


def split(dataset: Dataset, interactions: Step) -> Step:
    own = dataset.settings

    def build(run: Run, draft: Draft) -> None:
        stored = run.get(interactions)
        eligible = read_item_ids(own.eligible) if own.eligible else None
        cutter = Splitter(dataset.rule, own.allow_repeats, eligible, own.sample_users)
        rows = get_interactions(stored, "rows")
        made = (
            cutter.given(rows, get_interactions(stored, "test")) if own.test else cutter.split(rows)
        )
        for generator in dataset.suite.generators.values():
            generator.check_memory(made.train)
        put_split(draft, made)
        if eligible is not None:
            draft.put_table("eligible", eligible.to_frame("item"))
        draft.put_table("no_overlap", overlapping_rows(made))
        draft.put_table("no_time_leak", leaking_rows(made, None if own.test else dataset.rule))
        draft.facts["fingerprint"] = fingerprint(made.train, made.held_out)
        draft.facts["columns"] = stored.facts["columns"]
        draft.note(*made.notes())
        draft.show(kind=dataset.split_kind, **asdict(made.counts), items=made.train.n_items)

    return Step(
        dataset.name,
        "split",
        "The rows to fit on, and the held-out rows that retrievers are judged on.",
        build,
        [interactions],
        [SPLITS.dump(dataset.rule), own.allow_repeats, own.sample_users],
        kinds=["numpy"],
        checks=[
            Check.of_integrity("no_overlap", "No held-out pair is in train, unless repeats count."),
            Check.of_integrity("no_time_leak", "No train row is later than the split promises."),
        ],
        files=lambda _: files_at(own.eligible),
        stamp=stamp_of(own.eligible),
    )
