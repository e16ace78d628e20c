"""Wrong answers that were given without a word."""

import json
import shutil

import duckdb
import numpy as np
import polars as pl
import pytest

import recs_core
from recs_core import InputError, benchmark
from tests.inside import split_of

ALONE = {"suite": "none", "budgets": [10]}
OTHER_SPLITS = ("cold-start", "time-cut", "random")
POPULAR = """
    def fit(self, train):
        return {"scores": train.popularity}

    def score(self, model, users):
        return np.tile(model["scores"], (users.n_users, 1))
"""


def recall(results):
    return dict(results.recall["retriever", "recall"].rows())


def train_rows(frame, **settings):
    """What a generator is fitted on."""
    results = benchmark(frame, generators={"MostPopular": {}}, **ALONE, **settings)
    return split_of(results).train.to_rows()


@pytest.mark.parametrize("tied", [True, False], ids=["tied times", "distinct times"])
@pytest.mark.parametrize(
    "split",
    ["leave-one-out", *(pytest.param(kind, marks=pytest.mark.slow) for kind in OTHER_SPLITS)],
)
def test_nothing_beats_chance_on_noise(noise, split, tied, request):
    from recs_core.retrieval.generators import GENERATORS
    from recs_core.retrieval.merges import MERGES

    left_out = ["Custom", "Imported", "BuyAgain"] + ["Sequence"] * ("slow" not in request.keywords)
    kinds = [kind for kind in GENERATORS.kinds if kind not in left_out]
    methods = [m for m in MERGES.kinds if m not in ("single", "auto")]
    merges = [{"method": method, "members": kinds} for method in methods] + [{"method": "auto"}]
    generators = {kind: {} for kind in kinds} | {"ALS": {"factors": 8}}
    generators |= (
        {"Sequence": {"width": 8, "hidden": 8, "epochs": 3}} if "Sequence" in kinds else {}
    )
    log = noise(users=400, items=100, each=12, tied=tied)
    tables = {
        f"{role}s": log.select(role)
        .unique(maintain_order=True)
        .with_columns(kind=pl.row_index() % 5)
        for role in ("item", "user")
    }
    results = benchmark(log, split=split, generators=generators, merges=merges, **tables, **ALONE)

    # Under every split a list of 10 is drawn from the items that the user does not have in train.
    histories = split_of(results).judged().requests
    chance = np.mean(10 / (100 - histories.lengths))
    allowed = chance + 3.5 * np.sqrt(chance * (1 - chance) / histories.count)
    assert len(results.recall) == len(kinds) + len(merges)
    assert {name: r for name, r in recall(results).items() if r > allowed} == {}
    assert any("no retriever clearly beats picking items at random" in n for n in results.notes)


def test_buy_again_does_not_beat_chance_on_noise(noise):
    log = pl.concat([noise(400, 100, 12, tied=True), noise(400, 100, 6, tied=True)])
    log = log.with_columns(item=np.random.default_rng(1).integers(100, size=len(log)))
    results = benchmark(
        log, split="leave-one-out", allow_repeats=True, generators={"BuyAgain": {}}, **ALONE
    )
    assert recall(results)["BuyAgain"] < 0.1 + 3.5 * np.sqrt(0.09 / 400)


def test_ties_by_item_are_still_there_and_warn(command, noise):
    noise(1000, 100, 12, tied=True).write_csv(command.folder / "log.csv")
    command.configure("generators.NextItem = { l2 = 10 }")
    by_item = command.run("--data", "log.csv", "--split", "leave-one-out", "--ties", "item")
    assert "Warning: 100% of the judged held-out rows have the same time" in by_item.out
    leaked = command.sql("SELECT recall FROM recall WHERE retriever = 'NextItem'")[0]["recall"]
    shuffled = command.run("--data", "log.csv", "--split", "leave-one-out")
    assert "\n100% of the judged held-out rows have the same time" in shuffled.out
    fair = command.sql("SELECT recall FROM recall WHERE retriever = 'NextItem'")[0]["recall"]
    assert fair < 0.15 < leaked  # chance is 0.112


def test_shuffled_ties_do_not_depend_on_the_order_of_the_rows(noise):
    log = noise(50, 40, 8, tied=True)
    rows = train_rows(log, split="leave-one-out")
    assert rows.equals(train_rows(log.reverse(), split="leave-one-out"))
    assert not rows.equals(train_rows(log, split="leave-one-out", ties="item"))


def test_there_is_no_advice_when_nothing_is_reachable(command, cases):
    out = command.run("--data", cases / "nothing_reachable.csv").out
    assert "Ship" not in out
    assert "no advice at N = 10: no held-out item is both in the train rows" in out
    assert command.sql("FROM advice") == []
    assert "no advice at N = 10" in (command.folder / "results/report.html").read_text()
    key = (["nothing_reachable", "published"], "no_warnings")
    (check,) = (c for c in command.check_results() if (c.asset_key.path, c.check_name) == key)
    assert not check.passed and "no advice" in check.description


def test_there_is_no_advice_from_a_handful_of_users_or_for_the_whole_catalogue(command, events):
    events.write_csv(command.folder / "log.csv")
    command.configure("datasets.few = { path = 'log.csv', sample_users = 5 }")
    out = command.run("--dataset", "few", "--data", "log.csv", "--budgets", "10,90").out
    assert "no advice at N = 10 and 90: only 5 users are judged" in out
    assert "no advice at N = 90: most users have only" in out
    assert command.sql("SELECT dataset, budget FROM advice") == [{"dataset": "log", "budget": 10}]


def test_a_marker_for_guests_is_pointed_out(command, cases):
    out = command.run("--data", cases / "guest_marker.csv").out
    (warning,) = (line for line in out.splitlines() if "the user 'NA' has 67%" in line)
    assert warning.startswith("Warning") and "--user session_id" in warning
    condition = warning.partition("`filter` ")[2].partition(", or")[0]
    log = pl.read_csv(cases / "guest_marker.csv", separator=";", infer_schema=False)
    assert "NA" not in train_rows(log, filter=condition, split="random")["user"]


def test_imported_lists_that_clearly_lead_are_advised_although_they_lack_validation(
    command, events
):
    events.write_csv(command.folder / "log.csv")
    events.sort("time", descending=True)["user", "item"].write_csv(command.folder / "lists.csv")
    imported = "generators.Production = { kind = 'Imported', path = 'lists.csv' }"
    command.configure(f"generators.Tuned = {{ kind = 'EASE', tune = {{ l2 = [9] }} }}\n{imported}")
    out = command.run("--data", "log.csv", "--split", "leave-one-out").out
    assert "ship Production at N = 10" in out.partition("Advice")[2]


@pytest.mark.parametrize("split", [{"date": "2024-09-01"}, "leave-one-out"])
def test_held_out_rows_do_not_count_towards_a_minimum(events, split):
    settings = {"split": split, "min_item_rows": 12, "min_user_rows": 6}
    rows = train_rows(events, **settings)
    assert rows["item"].value_counts()["count"].min() >= 12
    assert rows["user"].value_counts()["count"].min() >= 6


def test_a_stray_time_is_reported_and_is_not_the_present(command, events):
    stray = events.head(1).with_columns(item=pl.lit("odd"), time=pl.lit(4_070_908_800 * 10**9))
    command.configure("generators.Trending = {}")
    served = []
    for name, log in [("clean", events), ("stray", pl.concat([events, stray]))]:
        log.write_csv(command.folder / f"{name}.csv")
        out = command.run("--data", f"{name}.csv").out
        command("export", "--dataset", name, "--retriever", "Trending", "--to", name)
        served.append(recs_core.load(command.folder / name).retrieve("nobody", 10).item_ids)
        assert ("1 of the rows have a stray time, such as 2099-01-01" in out) == (name == "stray")
    assert served[0] == served[1]


def test_rows_that_are_added_behind_a_view_are_read(command, events):
    events.head(2000).write_parquet(file := command.folder / "rows.parquet")
    with duckdb.connect(command.folder / "shop.duckdb") as db:
        db.execute(f"CREATE VIEW events AS FROM '{file}'")
    command.run("--data", "shop.duckdb")
    assert "Nothing has changed" in command.run("--dataset", "shop").err
    events.write_parquet(file)
    assert "2,400 rows kept" in command.run("--dataset", "shop").out


def test_an_export_is_never_stale_without_saying_so(command, events):
    (command.folder / "log").mkdir()
    events.head(2000).write_csv(command.folder / "log/a.csv")
    command.run("--data", "log")
    export = ("export", "--retriever", "EASE", "--to", "served")
    assert command(*export).err == ""
    command.configure("generators.ItemKNN = {}")
    assert "the settings differ" in command(*export).err
    events.tail(400).write_csv(command.folder / "log/b.csv")
    assert "Run `recs-bench run --dataset log` first" in command(*export, status=2).err
    assert "has changed" in command(*export, "--benchmarked").err


def test_an_export_is_prepared_as_the_train_rows_were(command, events):
    events.write_csv(command.folder / "log.csv")
    split = "split = { kind = 'leave-one-out', max_history = 3 }"
    command.configure(f"generators.MostPopular = {{}}\n[datasets.log]\npath = 'log.csv'\n{split}")
    command.run()
    command("export", "--retriever", "MostPopular", "--to", "served")
    latest = events.sort("time").group_by("user").tail(3)
    assert recs_core.load(command.folder / "served").retrieve(None, 90).scores.sum() == len(latest)


def test_a_learned_merge_scores_a_candidate_alike_at_any_budget(events):
    merge = {"method": "learned", "members": ["EASE", "ItemKNN"], "depth": 5, "name": "Learned"}
    generators = {"EASE": {}, "ItemKNN": {}}
    results = benchmark(
        events, suite="none", budgets=[5, 15], generators=generators, merges=[merge]
    )
    answers = (results.retriever("Learned").retrieve("7", n) for n in (5, 15, 60))
    few, more, most = (dict(zip(a.item_ids, a.scores, strict=True)) for a in answers)
    assert few.items() <= more.items() <= most.items()
    assert len(most) == 60


@pytest.mark.parametrize("array", ["train.matrix.data", "train.values", "train.items"])
def test_a_generator_of_ones_own_cannot_change_the_train_rows(events, own, array):
    body = POPULAR.replace("        return {", f"        {array}[:] = 1\n        return {{")
    with pytest.raises(InputError, match=r"read-only.*own\.py, line 6.*copy"):
        benchmark(events, generators={"Own": own(body)}, **ALONE)


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("np.full((users.n_users, users.n_items), np.nan)", "NaN or -inf for every user"),
        ("users.matrix", "a sparse matrix"),
    ],
)
def test_a_useless_score_is_refused_with_its_cause(events, own, result, cause):
    body = POPULAR.replace('np.tile(model["scores"], (users.n_users, 1))', result)
    with pytest.raises(InputError, match=cause):
        benchmark(events, generators={"Own": own(body)}, **ALONE)


def test_a_value_that_would_overflow_is_refused(events):
    log = events.with_columns(events["value"].scatter(4, 1e300))
    with pytest.raises(InputError, match=r"row 5: '1e\+300' in column 'value' is over"):
        benchmark(log, generators={"EASE": {}}, **ALONE)


def test_a_class_can_say_that_it_serves_cold_users(events, own):
    generators = {"Own": own(f"    serves_cold_users = True\n{POPULAR}"), "MostPopular": {}}
    results = benchmark(events, generators=generators, **ALONE)
    own, popular = (results.retriever(name).retrieve("nobody", 5).item_ids for name in generators)
    assert own == popular != []


def test_a_trec_run_is_ordered_as_trec_eval_orders_it(command):
    command.write("train.csv", "user,item\nu,z\nv,a\nv,b\nv,c\nv,d\n")
    command.write("test.csv", "user,item\nu,a\n")
    command.write("run", "u 1 a 1 -inf x\nu 1 b 2 0.5 x\nu 1 c 3 0.5 x\nu 1 d 4 0.9 x\n")
    command.configure("generators.Theirs = { kind = 'Imported', path = 'run' }")
    command.run("--data", "train.csv", "--test", "test.csv")
    rows = command.sql("FROM candidates WHERE retriever = 'Theirs' ORDER BY rank")
    assert [row["item_id"] for row in rows] == [*"dcba"]


@pytest.mark.parametrize("model", ["bpr", "lmf"])
def test_implicits_stochastic_models_are_repeatable(events, model):
    params = {"model": model, "factors": 8, "iterations": 30}
    source = {"kind": "Custom", "source": "recs_core.implicit_adapter:Implicit", "params": params}
    results = benchmark(events, generators={"A": source, "B": source}, **ALONE)
    a, b = (results.retriever(name).retrieve("7", 10).scores.tolist() for name in "AB")
    assert a == b


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("coalesce(zip, '') = '007'", {"007"}),
        ("concat(zip, '') = '007' AND low < high", {"007"}),
        ("CAST(zip AS TEXT) IN ('007', '08')", {"007", "08"}),
        ("low < high AND zip > 6", {"007", "7", "08"}),
        ("IF(zip = '7', low < high, FALSE) -- don't keep 'others'", {"7"}),
    ],
)
def test_a_filter_compares_text_as_text(events, condition, kept):
    zips = pl.Series(["007", "7", "08", "1"] * 600)
    log = events.with_columns(user=zips, zip=zips, low=pl.lit("9"), high=pl.lit("10"))
    assert set(train_rows(log, filter=condition, allow_repeats=True)["user"]) == kept


@pytest.mark.parametrize("condition", ["low <> '' AND low < high", "NULLIF(low, '') < high"])
def test_a_filter_never_orders_two_numbers_as_text(events, condition):
    with pytest.raises(InputError, match=r"both as text and as a number.*CAST"):
        train_rows(events.with_columns(low=pl.lit("9"), high=pl.lit("10")), filter=condition)


@pytest.mark.parametrize(
    ("form", "text", "nanoseconds"),
    [
        ("%Y-%m-%d %H:%M:%S.%f", "1970-01-01 00:00:01.5", 1_500_000_000),
        ("%Y-%m-%d %H:%M:%S,%f", "1970-01-01 00:00:01,25", 1_250_000_000),
        ("%Y-%m-%d %H:%M:%S%z", "1970-01-01 00:00:02Z", 2_000_000_000),
        ("%Y-%m-%d %H:%M:%S%z", "1970-01-01 01:00:02+0100", 2_000_000_000),
        ("%Y-%m-%d %H:%M:%S %Z", "1970-01-01 00:00:03 GMT", 3_000_000_000),
    ],
)
def test_a_time_format_means_what_it_does_in_python(events, form, text, nanoseconds):
    rows = train_rows(events.with_columns(time=pl.lit(text)), time_format=form, split="random")
    assert set(rows["time"]) == {nanoseconds}


@pytest.mark.parametrize("zone", ["PST", "UTC+2"])
def test_a_zone_that_is_only_named_is_refused(events, zone):
    log = events.with_columns(time=pl.lit(f"2024-01-01 10:00 {zone}"))
    with pytest.raises(InputError, match="zone name"):
        train_rows(log, time_format="%Y-%m-%d %H:%M %Z", split="random")


def test_a_third_member_is_measured_against_pairs_of_the_same_members(command, events):
    events.write_csv(command.folder / "log.csv")
    sets = [["MostPopular", "BM25"], ["MostPopular", "BM25", "ItemKNN"], ["EASE", "Trending"]]
    merges = ", ".join(f"{{ members = {members} }}" for members in sets)
    names = "".join(f"generators.{g} = {{}}\n" for g in [*sets[1], "Trending"])
    command.configure(f"merges = [{merges}]\n{names}")
    command.run("--data", "log.csv")
    pair, trio, other = (r["recall"] for r in command.sql("FROM recall WHERE retriever LIKE '%+%'"))
    (finding,) = command.sql("FROM findings WHERE topic = 'third_member'")
    assert other > pair
    assert json.loads(finding["figures"])["most"] == trio - pair


def test_one_comparison_has_one_verdict_and_counts_once(events):
    generators = {name: {} for name in ("EASE", "CoVisitation", "BM25", "MostPopular", "Trending")}
    names = list(generators)
    merges = [{"members": [a, b], "method": "rrf"} for a in names for b in names if a < b]
    settings = {"suite": "none", "budgets": [5, 20], "generators": generators}
    deltas = benchmark(events, merges=merges, **settings).deltas
    same = deltas.filter(pl.col("best_member") == pl.col("best_single"))
    assert 0 < len(same) < len(deltas)
    assert same["p_holm", "verdict"].rows() == (
        same["p_holm_vs_best_single", "verdict_vs_best_single"].rows()
    )
    twins = [*merges, *(merge | {"name": f"Twin{at}"} for at, merge in enumerate(merges))]
    again = benchmark(events, merges=twins, **settings).deltas
    assert again.head(len(deltas))["p_holm"].to_list() == deltas["p_holm"].to_list()


def test_a_held_out_file_from_before_the_train_rows_fails_the_check_and_warns(command, events):
    ordered = events.sort("time")
    ordered.tail(2000).write_csv(command.folder / "train.csv")
    ordered.head(400).write_csv(command.folder / "test.csv")
    out = command.run("--data", "train.csv", "--test", "test.csv").out
    assert "held-out rows are earlier than a train row of the same user" in out
    assert {c.check_name: c.passed for c in command.check_results()}["no_time_leak"] is False


def test_the_check_on_overlap_does_not_trust_the_splitter(command, events, monkeypatch):
    from recs_core.splits import placement

    pl.concat([events, events.with_columns(pl.col("time") + 10**17)]).write_csv(
        command.folder / "a.csv"
    )
    monkeypatch.setattr(placement, "_rows_in_train", lambda held, _: np.zeros(len(held), bool))
    assert (
        "a/split fails no_overlap"
        in command.run("--data", "a.csv", "--no-allow-repeats", status=1).err
    )


def test_the_validation_split_is_checked(command, events, monkeypatch):
    from recs_core.splits import folds

    def backwards(splitter, outer):
        late = outer.train.times > np.median(outer.train.times)
        return splitter.given(outer.train.where(late), outer.train.where(~late))

    monkeypatch.setattr(folds, "validation", backwards)
    events.write_csv(command.folder / "log.csv")
    command.configure("merges = [{ method = 'quota' }]")
    assert "log/validation fails no_time_leak" in command.run("--data", "log.csv", status=1).err


def test_there_is_no_advice_from_models_that_saw_no_pairs(events):
    split = {"kind": "leave-one-out", "max_history": 1}
    results = benchmark(events, split=split, generators={"EASE": {}}, **ALONE)
    assert results.advice.is_empty()
    assert "no user has two train rows" in " ".join(results.notes)


@pytest.mark.parametrize("split", ["time-cut", "leave-one-out", {"horizon": "7d", "folds": 2}])
def test_an_items_total_sales_are_left_out_and_named(split):
    random = np.random.default_rng(0)
    users, items, days = (random.integers(n, size=3000) for n in (400, 150, 42))
    log = pl.DataFrame({"user": users, "item": items, "time": 1_700_000_000 + 86_400 * days})
    table = log.group_by("item").len("sold").sort("item").with_columns(price=random.random(150))
    results = benchmark(log, split=split, items=table, generators={"Content": {}}, **ALONE)
    assert "No model gets the items' 'sold'." in " ".join(results.notes)
    assert results.advice.is_empty()
    judged = results.benchmarked
    refitted = judged.refitted("Content", judged.plan("Content", "plain"))
    for rows in (split_of(results).train, refitted.train):
        assert rows.item_attributes.columns == ["id", "price"]


def test_a_history_that_no_member_can_use_gets_the_fallback(events):
    table = pl.DataFrame({"item": [*events["item"].unique(), "unsold"]}, strict=False)
    generators = {"EASE": {"max_items": 5}, "MostPopular": {}}
    merge = {"method": "single", "members": ["EASE"], "fallback": "MostPopular", "name": "Mine"}
    results = benchmark(
        events,
        split="time-cut",
        items=table.with_columns(kind=pl.lit("a")),
        allow_repeats=True,
        generators=generators,
        merges=[merge],
        **ALONE,
    )
    retriever = results.retriever("Mine")
    train, usual = retriever.train, retriever.retrieve(None, 10).item_ids
    outside_the_model = train.item_ids[int(train.most_popular(6)[-1])]
    for item in ("unsold", outside_the_model):
        found = retriever.retrieve(None, 10, history=[item])
        assert found.fallback and found.item_ids == usual

    answers = {user: retriever.retrieve(user, 10) for user in retriever.user_ids}
    assert 0 < sum(each.fallback for each in answers.values()) < len(answers)
    batch = retriever.retrieve_many(retriever.user_ids, 10)
    assert batch["item_id"].to_list() == [i for each in answers.values() for i in each.item_ids]
    judged = results.comparisons.filter(variant="plain", segment="all", retriever="Mine")
    held = split_of(results).judged().held_out.to_rows()
    hits = held.with_columns(hit=pl.Series([i in answers[u].item_ids for u, i, *_ in held.rows()]))
    assert judged["value"][0] == pytest.approx(
        hits.group_by("user").agg(pl.mean("hit"))["hit"].mean()
    )


@pytest.mark.slow
def test_a_ranker_does_not_bury_a_wanted_item_among_a_few_eligible_ones(ml_100k):
    results = benchmark(
        ml_100k,
        split="leave-one-out",
        suite="none",
        budgets=[50],
        generators={"EASE": {}},
        baseline="EASE",
        sample_users=500,
        ranker={"params": {"num_iterations": 30}},
    )
    wanted = split_of(results).judged().held_out.to_rows()["user", "item"].rows()

    def share_first(retriever):
        random, items = np.random.default_rng(0), retriever.train.item_ids.to_list()
        choices = ([item, *random.choice(items, 5).tolist()] for _, item in wanted)
        firsts = (retriever.retrieve(u, 6, eligible=next(choices)).item_ids[0] for u, _ in wanted)
        return np.mean([first == item for first, (_, item) in zip(firsts, wanted, strict=True)])

    alone = share_first(results.retriever("EASE"))
    assert share_first(results.retriever("EASE", with_ranker=True)) >= alone - 0.01 > 0.5


def test_the_projects_modules_that_a_generator_imports_count_and_travel(events, own, tmp_path):
    def write(sign):
        (tmp_path / "signs" / "chosen.py").write_text(f"SIGN = {sign}\n")

    def exported(folder):
        results = benchmark(events, generators={"Own": settings}, split="time-cut", **ALONE)
        recs_core.save(retriever := results.retriever("Own"), tmp_path / folder)
        return retriever.retrieve("7", 5).item_ids, retriever.models["Own"].generator.own_code()

    (tmp_path / "signs").mkdir()
    (tmp_path / "signs" / "__init__.py").write_text("from .chosen import SIGN\n")
    (tmp_path / "helper.py").write_text("import signs\n\ndef turn(x):\n    return signs.SIGN * x\n")
    late_import = "        from helper import turn\n        return turn(np.tile"
    settings = own(POPULAR.replace("        return np.tile", late_import).replace("1))", "1)))"))
    write(1)
    before, code = exported("before")
    write(-1)
    after, new_code = exported("after")
    assert before != after and code != new_code

    (tmp_path / "helper.py").unlink()
    shutil.rmtree(tmp_path / "signs")
    loaded = [recs_core.load(tmp_path / folder) for folder in ("before", "after")]
    assert [each.retrieve("7", 5).item_ids for each in loaded] == [before, after]
