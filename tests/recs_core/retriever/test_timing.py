from recs_core.retriever import timing
from recs_core.retriever.recipe import Recipe
from tests.inside import models_of, plans_of, split_of


def test_a_retriever_under_a_second_name_is_timed_once(full, monkeypatch):
    monkeypatch.setattr(timing, "_MAX_REQUESTS", 10)
    ease = plans_of(full)["EASE"]
    twin = {
        n: Recipe(each.merge.with_params(name="Twin"), "MostPopular") for n, each in ease.items()
    }
    plans = {"EASE": ease, "Twin": twin, "BM25": plans_of(full)["BM25"]}
    cells = {
        (name, n): cell
        for name, n, cell in timing.latencies(split_of(full), models_of(full), plans, {})
    }
    assert cells["Twin", 5] is cells["EASE", 5]
    assert len(set(map(id, cells.values()))) == 4
    assert all(cell.history_us > 0 for cell in cells.values())
