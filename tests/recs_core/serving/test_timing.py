from recs_core.retriever import timing


def test_a_retriever_under_a_second_name_is_timed_once(full, monkeypatch):
    monkeypatch.setattr(timing, "_MAX_REQUESTS", 10)
    ease = full._plans["EASE"]
    twin = {n: merge.with_params(name="Twin", fallback="MostPopular") for n, merge in ease.items()}
    plans = {"EASE": ease, "Twin": twin, "BM25": full._plans["BM25"]}
    cells = {
        (name, n): cell for name, n, cell in timing.latencies(full._split, full._models, plans)
    }
    assert cells["Twin", 5] is cells["EASE", 5]
    assert len(set(map(id, cells.values()))) == 4
    assert all(cell.history_us > 0 for cell in cells.values())
