from dataclasses import replace

import polars as pl
import pytest
import pytrec_eval

import recs_core
from assets.exports import benchmarked
from warehouse.storage.folder import Folder
from warehouse.storage.publications import require

pytestmark = pytest.mark.slow

OWN = """
import numpy as np

class Backwards:
    def fit(self, train):
        return {"scores": -train.popularity}

    def score(self, model, users):
        return np.tile(model["scores"], (users.n_users, 1))
"""
SETTINGS = """
suite = "none"
budgets = [4, 12]
merges = [
    { members = ["EASE", "ItemKNN"] },
    { members = ["EASE", "Own"], method = "rrf", conceal_top = 3 },
    { members = ["EASE", "ItemKNN"], method = "quota", name = "Quota" },
    { members = ["EASE", "ItemKNN"], method = "learned", name = "Learned", depth = 20 },
    { members = ["EASE", "ItemKNN"], method = "score-sum", name = "Sum", depth = 20 },
    { method = "auto" },
]
[generators]
EASE = {}
ItemKNN = { tune = { k = [5, 20] } }
MostPopular = {}
Own = { kind = "Custom", source = "own.py:Backwards" }
[datasets.log]
path = "log.csv"
split = "cold-start"
"""


@pytest.fixture(scope="module")
def ran(new_shell, events):
    shell = new_shell()
    awkward = events.with_columns(item="50% é " + pl.col("item"), user="u " + pl.col("user"))
    awkward.write_csv(shell.folder / "log.csv")
    shell.write("own.py", OWN)
    shell.write("benchmark.toml", SETTINGS)
    shell("run", "--no-timing")
    return shell


def judged_users(shell):
    return shell.sql("FROM datasets")[0]["judged_users"]


def lists(shell, retriever):
    return shell.sql(
        "SELECT budget, user_id, list(item_id ORDER BY rank) AS items FROM candidates "
        f"WHERE retriever = '{retriever}' GROUP BY ALL ORDER BY ALL"
    )


def test_the_benchmarked_fit_returns_exactly_the_candidates_for_every_retriever(ran):
    names = [row["retriever"] for row in ran.sql("FROM retrievers")]
    assert len(names) == 10
    for name in names:
        ran("export", "--retriever", name, "--benchmarked", "--to", "served")
        served, stored = recs_core.load(ran.folder / "served"), lists(ran, name)
        assert len(stored) == 2 * judged_users(ran)
        for row in stored:
            assert served.retrieve(row["user_id"], row["budget"]).item_ids == row["items"], name


def test_by_default_the_export_has_seen_every_row(ran):
    ran("export", "--retriever", "MostPopular", "--to", "refitted")
    log = pl.read_csv(ran.folder / "log.csv")
    served = recs_core.load(ran.folder / "refitted")
    assert served.retrieve("nobody", 1).scores[0] == log["item"].value_counts()["count"].max()
    own = log.filter(user=log["user"][0])
    assert not set(served.retrieve(log["user"][0], 90).item_ids) & set(own["item"])


def test_a_folder_with_other_files_is_not_replaced(ran):
    assert "other files" in ran("export", "--retriever", "EASE", "--to", ".", status=2).err
    assert (ran.folder / "log.csv").exists()


def test_pytrec_eval_reads_the_trec_files_and_agrees(ran):
    ran("export", "--what", "trec", "--retriever", "EASE+ItemKNN", "--to", "trec")
    with (
        (ran.folder / "trec/qrels.trec").open() as qrels,
        (ran.folder / "trec/run.trec").open() as run,
    ):
        judge = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(qrels), {"set_recall", "map"})
        theirs = pl.DataFrame(list(judge.evaluate(pytrec_eval.parse_run(run)).values())).mean()
    ours = ran.sql(
        "SELECT value FROM metrics WHERE (retriever, budget) = ('EASE+ItemKNN', 12) "
        "AND segment = 'all' AND metric IN ('map_trec', 'recall') ORDER BY metric"
    )
    assert [row["value"] for row in ours] == pytest.approx(
        theirs["map", "set_recall"].row(0), abs=1e-9
    )


def test_imported_lists_give_the_same_recall_and_merges_as_their_source(ran, shell):
    ran("export", "--what", "trec", "--retriever", "EASE", "--to", shell.folder)
    shell.write(
        "benchmark.toml",
        f"""
        suite = "none"
        budgets = [4, 12]
        merges = [{{ members = ["Theirs", "ItemKNN"] }}, {{ members = ["EASE", "ItemKNN"] }}]
        generators.Theirs = {{ kind = "Imported", path = "run.trec" }}
        generators.EASE = {{}}
        generators.ItemKNN = {{}}
        datasets.log = {{ path = '{ran.folder / "log.csv"}', split = "cold-start" }}
        """,
    )
    assert "0 repeated items, 0 unknown items, 0 seen items, 0 missing users" in shell("run").out
    recall = {row.pop("retriever"): row for row in shell.sql("FROM recall_by_budget")}
    assert recall["Theirs"] == recall["EASE"]
    assert lists(shell, "Theirs+ItemKNN") == lists(shell, "EASE+ItemKNN")

    export = ("export", "--retriever", "Theirs", "--to", "served")
    assert "--benchmarked" in shell(*export, status=2).err
    shell(*export, "--benchmarked")
    row = lists(shell, "Theirs")[0]
    assert (
        recs_core.load(shell.folder / "served").retrieve(row["user_id"], 4).item_ids == row["items"]
    )


def test_the_exported_split_is_the_log_with_its_own_ids(ran):
    for _ in range(2):
        ran("export", "--what", "split", "--to", "split")
    pl.DataFrame({"mine": [1]}).write_parquet(ran.folder / "train.parquet")
    assert "exists" in ran("export", "--what", "split", "--to", ".", status=2).err
    parts = pl.read_parquet(ran.folder / "split/*.parquet")
    log = pl.read_csv(ran.folder / "log.csv")
    assert sorted(parts["user_id", "item_id", "value"].rows()) == sorted(
        log["user", "item", "value"].rows()
    )


def test_the_training_table_has_every_members_opinion_and_the_label(ran):
    ran(
        "export", "--what", "training", "--retriever", "EASE+ItemKNN", "--budget", 4, "--to", "rows"
    )
    table = pl.read_parquet(ran.folder / "rows/training.parquet")
    (hits,) = ran.sql(
        "SELECT sum(hits) AS n FROM user_recall WHERE (retriever, budget) = ('EASE+ItemKNN', 4)"
    )
    assert (len(table), table["label"].sum()) == (4 * judged_users(ran), hits["n"])
    assert table.filter(rank=1)["EASE_rank"].unique().to_list() == [1]
    assert table["ItemKNN_rank"].has_nulls()

    ran("export", "--retriever", "EASE+ItemKNN", "--benchmarked", "--to", "served")
    own = table.filter(user_id=table["user_id"][0])
    served = recs_core.load(ran.folder / "served").retrieve(own["user_id"][0], 4)
    assert own["ItemKNN_score"].to_list() == served.member_scores["ItemKNN"].tolist()


def test_editing_a_generator_of_ones_own_makes_it_alone_stale(ran):
    ran.write("own.py", OWN.replace("-train", "train"))
    assert "changed after" in ran("export", "--retriever", "Own", "--to", "own", status=2).err
    built = [line.split()[0] for line in ran("run", "--no-timing").err.splitlines()]
    assert [step for step in built if "/models/" in step] == ["log/models/Own"]
    assert lists(ran, "Own") == lists(ran, "MostPopular")


def test_beside_a_held_out_file_an_export_keeps_the_runs_rule(shell, events):
    events = events.sort("time").with_columns(aisle=pl.lit("tea"))
    events[:2000].write_csv(shell.folder / "train.csv")
    events[2000:].drop("aisle").write_csv(shell.folder / "test.csv")
    own = "path = 'train.csv', test = 'test.csv', item_columns = ['aisle']"
    shell.write(
        "benchmark.toml",
        f"suite = 'none'\nbudgets = [9]\ngenerators.EASE.tune = true\ndatasets.log = {{ {own} }}",
    )
    shell("run", "--no-timing")
    export = ("export", "--retriever", "EASE", "--to")
    shell(*export, "served")
    assert recs_core.load(shell.folder / "served").train.now is not None
    shell(*export, "rows", "--what", "training", "--labels", "validation")
    hits = pl.read_parquet(shell.folder / "rows/training.parquet").filter(pl.col("label") > 0)
    assert len(hits) and set(hits["user_id", "item_id"].rows()) <= set(
        events[1590:2000]["user", "item"].rows()
    )


def test_the_advice_at_one_budget_is_exported_whatever_it_is_at_another(ran):
    folder = Folder(ran.folder / "results")
    results = benchmarked(folder, require(folder, None))
    results = replace(results, advised={4: "ItemKNN", 12: "EASE"})
    plan = results.plan("advice", results.variant_of("advice", False), 12)
    assert [(n, r.merge.members, r.fallback) for n, r in plan.items()] == [
        (12, ("EASE",), "MostPopular")
    ]
