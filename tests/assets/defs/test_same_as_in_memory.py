import polars as pl
import pytest
from polars.testing import assert_frame_equal

import recs_core


@pytest.mark.slow
@pytest.mark.in_memory
def test_the_assets_and_benchmark_give_the_same_tables_under_the_full_suite(shell, events):
    events.write_parquet(shell.folder / "log.parquet")
    flags = ("--suite", "full", "--split", "cold-start", "--budgets", "5,20", "--no-timing")
    shell("run", "--data", "log.parquet", *flags)
    results = recs_core.benchmark(events, suite="full", split="cold-start", budgets=[5, 20])

    assert {"TunedEASE", "Learned", "Auto"} < set(results.recall["retriever"])
    for name in ("recall", "deltas", "metrics"):
        in_memory = getattr(results, name)
        published = pl.DataFrame(shell.sql(f"FROM {name}"), infer_schema_length=None)
        loosely = {"check_dtypes": False, "check_column_order": False}
        assert_frame_equal(published.drop("dataset"), in_memory, check_exact=True, **loosely)
    for name in ("Learned", "Auto"):
        stored = shell.sql(
            "SELECT user_id, list(item_id ORDER BY rank) AS items FROM candidates "
            f"WHERE retriever = '{name}' AND budget = 20 GROUP BY ALL"
        )
        retriever = results.retriever(name)
        served = [retriever.retrieve(row["user_id"], 20).item_ids for row in stored]
        assert served == [row["items"] for row in stored] != []
