"""raw → interactions, and the item titles."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import dagster as dg
import polars as pl

from assets.artifacts.base import Artifact
from assets.artifacts.data import (
    InteractionsArtifact,
    LogFigures,
    RawArtifact,
    fingerprint,
    put_rows,
)
from assets.artifacts.store import SOURCES, code_version
from assets.dataset import Dataset
from assets.defs.io import AssetIO, key, keys, schema_of, stored, stored_afresh
from recs_core.data.attributes import ID
from recs_core.data.interactions import Interactions
from recs_core.data.settings import LogSettings
from recs_core.progress import log
from recs_core.reading import demo, files, movielens
from recs_core.reading.addresses import is_movielens, source_files
from recs_core.reading.cleaning.account import describe_rows
from recs_core.reading.cleaning.attribute_tables import AttributeTables
from recs_core.reading.cleaning.cleaner import Log, clean_batches, dropped_notes
from recs_core.reading.cleaning.roles import candidates
from warehouse.prose.advice import WARNING


def raw(dataset: Dataset, upstream: Sequence[dg.AssetDep]) -> dg.AssetsDefinition:
    sources = list(filter(None, [dataset.log_address, dataset.test_address]))

    @dg.asset(
        key=key(dataset, "raw"),
        deps=upstream,
        description="The log as it is on disk, identified by its content.",
        group_name="data",
        kinds={"file"},
        metadata={SOURCES: sources},
        code_version=code_version(settings=[dataset.source, dataset.demo], sources=sources),
    )
    @stored_afresh
    def asset(io: AssetIO) -> RawArtifact:
        origin, official = dataset.settings.path or "generated from a seed: synthetic", False
        if dataset.source in movielens.RELEASES:
            release = movielens.fetch(dataset.source, log.info)
            origin, official = release.origin, release.official
            log.info("%s: using %s", dataset.name, origin)
        sizes = [file.stat().st_size for file in source_files(*sources)]
        metadata = {"origin": origin, "files": len(sizes), "bytes": sum(sizes)}
        return RawArtifact(files=io.output, official=official, metadata=metadata)

    return asset


def interactions(dataset: Dataset) -> dg.AssetsDefinition:
    own = dataset.settings
    of_log = set(LogSettings.model_fields) - {"min_user_rows", "min_item_rows"}
    settings = LogSettings(**own.model_dump(include=of_log) | {"ties": dataset.ties})

    sources = list(dataset.attribute_addresses.values())

    def read(settings: LogSettings) -> Log:
        if dataset.demo:
            as_time = pl.col("time").cast(pl.Datetime("ns"))
            return clean_batches(
                (b.with_columns(as_time) for b in dataset.demo.batches()), settings
            )
        return files.read_log(own.path or str(*source_files(str(dataset.log_address))), settings)

    @dg.asset(
        key=key(dataset, "interactions"),
        deps=keys(dataset, "raw"),
        description="The cleaned rows, with ids indexed, in order of user and time.",
        group_name="data",
        kinds={"polars", "numpy"},
        metadata={SOURCES: sources} if sources else None,
        code_version=code_version(
            *(__name__, InteractionsArtifact, demo, files, describe_rows, AttributeTables),
            settings=[settings.model_dump(), list(dataset.attribute_addresses)],
            sources=sources,
        ),
    )
    @stored
    def asset(io: AssetIO) -> InteractionsArtifact:
        tables, missing = _read_attributes(dataset)
        logs = {"rows": read(for_log := tables.for_log(settings))}
        if own.test:
            of_test = for_log.model_copy(update={"item_columns": []})
            logs["test"] = files.read_log(own.test, of_test).following(logs["rows"])
        parts = {
            name: Interactions.from_rows(each.rows, own.binarize, dataset.ties)
            for name, each in logs.items()
        }
        logs = {name: replace(each, rows=each.rows.clear()) for name, each in logs.items()}
        main = logs["rows"]  # now without its rows, whose memory is needed
        parts["rows"], matched = tables.describe(parts["rows"], main, settings)
        if own.test:
            test = replace(parts["test"], attributes=parts["rows"].attributes)
            parts["test"] = replace(tables.with_segments(test, settings), attributes=None)
        for name, rows in parts.items():
            put_rows(io.output, name, rows)
        dropped = sum((Counter(each.dropped) for each in logs.values()), Counter[str]())
        figures = LogFigures(
            fingerprint=fingerprint(*parts.values()),
            rows_read=sum(each.rows_read for each in logs.values()),
            rows_dropped=dropped.total(),
        )
        found, *oddities = describe_rows(main, parts["rows"])
        layout = [] if dataset.source else [f"Columns: {main.describe_roles()}.", *main.notes]
        notes = [*dropped_notes(dropped), *oddities, *matched, *missing]
        announce(dataset, [*layout[:1], found], notes)
        sizes = {"found": found, "users": parts["rows"].n_users, "items": parts["rows"].n_items}
        return InteractionsArtifact(
            files=io.output,
            figures=figures,
            dropped=dropped,
            reading=[*layout, found],
            notes=notes,
            metadata=dict(figures, columns=main.describe_roles(), **sizes) | schema_of(main.rows),
        )

    return asset


def _read_attributes(dataset: Dataset) -> tuple[AttributeTables, list[str]]:
    tables, notes = {}, []
    for what, address in dataset.attribute_addresses.items():
        if found := source_files(address):
            tables[what] = files.read_attributes(
                str(found[0]) if is_movielens(address) else address,
                dataset.settings.item if what == "items" else dataset.settings.user,
            )
        else:
            notes.append(
                f"Warning: this copy of {dataset.source} lacks its file of {what}, so they have no "
                "attributes. Put it beside the ratings, or clear the download cache."
            )
    return AttributeTables(**tables), notes


def announce(dataset: Dataset, account: list[str], notes: list[str]) -> None:
    """The account and any warnings at once, so that a long run on a misread log can be stopped."""
    if dataset.settings.path:
        for line in account:
            log.info("%s: %s", dataset.name, line)
        for note in (note for note in notes if note.startswith(WARNING)):
            log.warning("%s: %s", dataset.name, note)


def titles(dataset: Dataset) -> dg.AssetsDefinition:
    sources = list(filter(None, [dataset.titles_address]))
    described = not sources and bool(dataset.settings.items or dataset.settings.item_columns)

    @dg.asset(
        key=key(dataset, "titles"),
        deps=keys(dataset, "interactions"),
        description="Item titles, for the report.",
        group_name="results",
        kinds={"polars", "parquet"},
        metadata={SOURCES: sources},
        code_version=code_version(__name__, demo, files, sources=sources),
    )
    @stored
    def asset(io: AssetIO) -> Artifact:
        own = [files.read_titles(str(file)) for file in source_files(*sources)]
        if described:
            own = _title_columns(io.input("interactions", InteractionsArtifact).rows())
        if not own and dataset.settings.path:
            own = files.read_log_titles(dataset.settings.path, dataset.settings)
        none = pl.DataFrame(schema={"item": str, "title": str})
        tables = own or [dataset.demo.titles() if dataset.demo else none]
        table = pl.concat(tables).unique("item", keep="first", maintain_order=True)
        io.output.put_table("titles", table)
        return Artifact(files=io.output, metadata={"titles": len(table)} | schema_of(table))

    return asset


def _title_columns(rows: Interactions) -> list[pl.DataFrame]:
    return [
        table.select(item=ID, title=named[0][0]).drop_nulls()
        for what, table in rows.attribute_tables().items()
        if what != "users" and (named := candidates("title", table.select(pl.col(str)).columns))
    ]
