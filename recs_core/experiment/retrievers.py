"""The table that says what each retriever is."""

import json
from collections.abc import Mapping
from pathlib import PurePath

import polars as pl

from recs_core.experiment.suite import Suite
from recs_core.retrieval.generators import GENERATORS, Generator
from recs_core.retrieval.merges import Merge
from recs_core.retriever.recipe import Plan


def describe_retrievers(
    suite: Suite, fitted: Mapping[str, Generator], plans: Mapping[str, Plan]
) -> pl.DataFrame:
    """`fitted` holds the generators' settings after tuning."""
    rows = []
    listed = (name for name in plans if name not in suite.unlisted)
    for position, name in enumerate(listed, 1):
        plan = plans[name]
        members = list(dict.fromkeys(m for recipe in plan.values() for m in recipe.merge.members))
        tuned = any(suite.generators[member].tune for member in members)
        if merge := suite.merges.get(name):
            kind = merge.KIND
            params = _params(merge)
            if merge.learns:
                tuned = True
                params["by_budget"] = {
                    n: {"method": recipe.merge.KIND} | _params(recipe.as_merge())
                    for n, recipe in plan.items()
                }
        else:
            kind = "single"
            params = GENERATORS.dump(fitted[name])
            for machine_specific in ("path", "source"):
                if machine_specific in params:
                    params[machine_specific] = PurePath(str(params[machine_specific])).name
            del params["tune"]
        rows.append((name, kind, members, json.dumps(params), tuned, position))
    columns = ["retriever", "kind", "members", "params", "tuned", "position"]
    return pl.DataFrame(rows, columns, orient="row")


def _params(merge: Merge) -> dict[str, object]:
    return merge.model_dump(mode="json", exclude={"name", "network"}, exclude_none=True)
