"""The names that the docs show, in surface.txt. One may go only with a step in CHANGELOG.md."""

import inspect
from dataclasses import fields
from pathlib import Path
from unittest.mock import patch

import duckdb

import pipelines
import recs_core
from assets.defs import dataset_assets
from assets.defs.checks import dataset_checks
from assets.releases import Release
from pipelines.cli.commands import app
from pipelines.project import Project
from pipelines.settings import Benchmark, Nightly
from recs_core import implicit_adapter
from recs_core.decision.settings import DecisionSettings
from recs_core.evaluation.metrics import OVER_ALL_LISTS, PER_REQUEST
from recs_core.evaluation.outcomes import WEIGHTED
from recs_core.evaluation.pooling import LIFT
from recs_core.experiment.dataset_settings import DatasetSettings
from recs_core.rankers.ranker import RankerSettings
from recs_core.reading.demo import Demo
from recs_core.retrieval.generators import GENERATORS
from recs_core.retrieval.merges import MERGES
from recs_core.serving.service.api import openapi
from recs_core.splits import SPLITS
from warehouse.storage.folder import Folder
from warehouse.storage.schema import create_schema


def python():
    core = recs_core
    yield from (f"python {name}" for name in core.__all__)
    calls = [core.benchmark, core.load, core.save, core.Retriever.retrieve, core.Results.retriever]
    calls += [core.Retriever.retrieve_many, core.http_app, pipelines.definitions]
    for call in calls:
        yield from (f"python {call.__qualname__}({p})" for p in inspect.signature(call).parameters)
    yield from (f"python Candidates.{name}" for name in core.Candidates.__slots__)
    yield from (f"python Results.{f.name}" for f in fields(core.Results) if f.name[0] != "_")
    adapter = implicit_adapter.Implicit
    yield f"python {adapter.__module__}:{adapter.__name__}"
    documented = (
        "matrix user_ids item_ids n_users n_items popularity indptr items values times to_rows"
        " item_attributes user_attributes new_items"
    )
    present = {*dir(core.Interactions), *(field.name for field in fields(core.Interactions))}
    yield from (f"python Interactions.{name}" for name in documented.split() if name in present)


def commands():
    for name, command in app.commands.items():
        yield from (f"command {name} {parameter.opts[0]}" for parameter in command.params)


def settings():
    tables = {
        "": Benchmark,
        "nightly.": Nightly,
        "decision.": DecisionSettings,
        "ranker.": RankerSettings,
        "release.": Release,
    }
    tables |= {"datasets.*.": DatasetSettings, "datasets.*.demo.": Demo}
    for registry in (GENERATORS, MERGES, SPLITS):
        tables |= {f"{registry.what}[{kind}].": table for kind, table in registry.kinds.items()}
    del tables["merge[single]."]  # this and `network` are only for stored plans
    for prefix, table in tables.items():
        yield from (f"setting {prefix}{key}" for key in table.model_fields if key != "network")


def assets():
    dataset = Project(Benchmark(suite="neural", repeats=1), Folder(Path()), None).dataset(
        "demo", {"allow_repeats": True, "ranker": True, "items": "items.csv", "users": "users.csv"}
    )
    dataset = dataset.released_by(Release(to="served"))
    for asset in [*dataset_assets(dataset), *dataset_checks(dataset)]:
        yield from (f"asset {'/'.join(key.path[1:])}" for key in asset.keys)
        yield from (f"check {check.name}" for check in asset.check_keys)
    yield from (f"retriever {name}" for name in dataset.experiment.suite.retrievers)


def warehouse():
    with duckdb.connect() as db:
        create_schema(db, [])
        query = "SELECT table_schema, table_name, column_name FROM information_schema.columns"
        yield from (f"column {'.'.join(row)}" for row in db.execute(query).fetchall())
    yield from (f"metric {metric.__name__}" for metric in [*PER_REQUEST, *OVER_ALL_LISTS])
    yield from (f"metric {name}" for name in (LIFT, WEIGHTED))


def routes():
    description = openapi("", has_token=True)
    yield from (f"route {path}" for path in description["paths"])
    for name, schema in description["components"]["schemas"].items():
        yield from (f"field {name}.{field}" for field in schema["properties"])


def surface():
    with patch("recs_core.extras.version", str):  # the quick tests do without PyTorch
        return {*routes(), *python(), *commands(), *settings(), *assets(), *warehouse()}


def test_every_documented_name_exists():
    documented = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
    assert sorted(documented - surface()) == []
