"""The app, mounted in another on a real server."""

import http.client
import json
import pickle
import re

import polars as pl
import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance
from starlette.applications import Starlette

import recs_core
from assets.recommendations import write_recommendations
from recs_core import InputError
from tests.inside import split_of
from tests.workplace import Workplace, serving


@pytest.fixture(scope="module")
def client(full, tmp_path_factory):
    recs_core.save(full.retriever("Learned"), folder := tmp_path_factory.mktemp("export"))
    with serving(recs_core.http_app(folder, wait=True)) as client:
        yield client


def switch_to(client, retriever, folder):
    recs_core.save(retriever, folder)
    version = recs_core.load(folder).version
    Workplace.wait_for(lambda: (client.health() or {}).get("version") == version, every=0.01)


@pytest.fixture(scope="module")
def every_kind(full, orders, products, customers):
    generators = {"Content": {}, "SegmentPopular": {}, "ALS": {}, "BuyAgain": {}}
    generators["Own"] = {
        "kind": "Custom",
        "source": "recs_core.implicit_adapter:Implicit",
        "params": {"model": "cosine"},
    }
    shop = recs_core.benchmark(
        orders,
        items=products,
        users=customers,
        allow_repeats=True,
        suite="none",
        budgets=[5, 20],
        generators=generators,
        ranker={"retrievers": ["ALS"], "params": {"num_iterations": 10}},
    )
    names = full.recall["retriever"].unique(maintain_order=True)
    return [
        *map(full.retriever, names),
        *map(shop.retriever, generators),
        shop.retriever("ALS", with_ranker=True),
    ]


@pytest.mark.filterwarnings("ignore:Method expects CSR")
@pytest.mark.slow
@pytest.mark.in_memory
def test_http_a_request_a_batch_and_the_file_give_the_same_lists(every_kind, tmp_path):
    def by_user(rows):
        lists = rows.sort("rank").group_by("user_id").agg("item_id", "score")
        return {user: (items, scores) for user, items, scores in lists.rows()}

    with serving(recs_core.http_app(tmp_path / "export", mmap=True)) as client:
        for retriever in every_kind:
            switch_to(client, retriever, tmp_path / "export")
            known = retriever.user_ids.to_list()
            for n in (5, 12):
                users = ["370", *known[::40], "nobody"]
                many = by_user(retriever.retrieve_many(users, n))
                file = by_user(pl.read_parquet(write_recommendations(retriever, n, str(tmp_path))))
                assert file.keys() == set(known)
                for user in users:
                    one = retriever.retrieve(user, n)
                    answer = client.retrieve(user_id=user, n=n).json()
                    expected = (one.item_ids, one.scores.tolist())
                    assert (answer["item_ids"], answer["scores"]) == expected, retriever.name
                    assert many.get(user, ([], [])) == expected == file.get(user, expected), (
                        retriever.name
                    )
                    assert answer["fallback"] == one.fallback == (user not in known)


def test_a_batch_keeps_the_order_of_its_users_and_may_be_empty(full):
    retriever = pickle.loads(pickle.dumps(full.retriever("Auto")))
    rows = retriever.retrieve_many([7, "nobody", 3.0, 7], 2)
    assert rows["user_id", "rank"].rows() == [
        (u, r) for u in ("7", "nobody", "3", "7") for r in (1, 2)
    ]
    assert retriever.retrieve_many([], 2).schema == rows.schema
    with pytest.raises(InputError, match="user_ids must be a list"):
        retriever.retrieve_many("17", 2)


def test_every_argument_reaches_the_retriever(client, full):
    given = {
        "history": {"3": 2, "41": 5.5},
        "times": [10, 20.5],
        "eligible": [1, "2", 9, 30],
        "now": 99,
    }
    expected = full.retriever("Learned").retrieve(None, 3, **given)
    assert client.retrieve(n=3, **given).json()["scores"] == expected.scores.tolist() != []


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("", 400, "Invalid JSON"),
        (b"\xff", 400, "Invalid JSON"),
        ("[]", 422, "object"),
        ('{"user_id": "1"}', 422, "n: Field required"),
        ('{"user": "1", "n": 5}', 422, "user: Extra inputs"),
        ('{"n": true}', 422, "n: .*integer"),
        ('{"n": 10001}', 422, "n: .*10000"),
        ('{"n": 5, "user_id": 1, "times": [5]}', 422, "goes with a `history`"),
        ('{"n": 5, "history": "12"}', 422, "history: .*array"),
        ('{"n": 5, "history": {"1": NaN}}', 422, "history: .*finite"),
        (json.dumps({"n": 5, "history": [1] * 10_001}), 422, "history: .*at most 10000"),
        ('{"n": 5, "history": [1, 2], "times": [5]}', 422, "for each item of the history"),
        ('{"n": 5, "history": [1, 2], "times": [5, 4]}', 422, "oldest to newest"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_gets_the_cause(client, body, status, cause):
    answer = client.post("/retrieve", data=body)
    assert answer.status_code == status
    assert re.search(cause, answer.json()["error"]), answer.text


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused_before_it_has_all_been_sent(client, chunked):
    connection = http.client.HTTPConnection("127.0.0.1", client.port, timeout=60)
    connection.putrequest("POST", "/retrieve")
    connection.putheader(
        *("Transfer-Encoding", "chunked") if chunked else ("Content-Length", 10**9)
    )
    connection.endheaders(b"100001\r\n" + b" " * (2**20 + 1) if chunked else None)
    assert connection.getresponse().status == 413
    connection.close()


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/retrieve", "/events"])
def test_generated_requests_get_a_described_answer_and_never_a_5xx(client, path):
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    statuses = set()
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
    operation = schema[path]["POST"]
    session = requests.Session()
    session.trust_env = False

    @settings(max_examples=120, suppress_health_check=list(HealthCheck))
    @given(st.one_of(operation.as_strategy(mode) for mode in schemathesis.GenerationMode))
    def request(case):
        base = f"http://127.0.0.1:{client.port}"
        statuses.add(case.call_and_validate(base, session, checks=checks).status_code)

    request()
    assert {200, 422} <= statuses


def test_a_damaged_export_is_refused_until_it_is_whole(full, tmp_path):
    folder, new = tmp_path / "export", tmp_path / "new"
    with serving(recs_core.http_app(folder)) as client:
        assert client.get("/health").status_code == client.retrieve(n=1).status_code == 503
        switch_to(client, full.retriever("EASE"), folder)
        before = client.retrieve(user_id=1, n=5).json()["scores"]
        recs_core.save(full.retriever("BM25"), new)
        (new / "retriever.json").replace(folder / "retriever.json")
        assert "model-BM25" in Workplace.wait_for(lambda: client.health()["problem"], every=0.01)
        assert client.retrieve(user_id=1, n=5).json()["scores"] == before
        assert client.metrics()["recs_reload_failed"].value == 1
        for file in new.glob("model-*"):
            file.replace(folder / file.name)
        Workplace.wait_for(lambda: client.health()["retriever"] == "BM25", every=0.01)
        assert client.health()["problem"] is None


def test_a_mounted_app_needs_the_token_and_counts_its_requests(full, tmp_path, monkeypatch):
    monkeypatch.setenv("RECS_BENCH_TOKEN", "sesame")
    recs_core.save(full.retriever("Auto"), tmp_path)
    (outer := Starlette()).mount("/recs", recs_core.http_app(tmp_path, wait=True))
    with serving(outer) as client:
        for user, header, status in [
            (1, "", 401),
            (1, "Bearer é", 401),
            (1, "Bearer sesame", 200),
            ("x", "bearer sesame", 200),
        ]:
            answer = client.post(
                "/recs/retrieve", json={"user_id": user, "n": 2}, headers={"Authorization": header}
            )
            assert answer.status_code == status
        assert client.get("/recs/metrics").status_code == 401
        found = client.metrics("/recs/metrics", headers={"Authorization": "Bearer sesame"})
        health = client.get("/recs/health").json()
        assert client.get("/recs/openapi.json").json()["servers"] == [{"url": "/recs"}]
    counts = [
        found[f"recs_{name}"].value
        for name in ("request_seconds_count", "fallbacks_total", "refusals_total")
    ]
    assert counts == [2, 1, 3]
    assert found["recs_version_info"].labels["version"] == health["version"]
    assert health["data_until"].startswith(
        str(split_of(full).train.to_rows()["time"].cast(pl.Datetime("ns")).max().date())
    )
