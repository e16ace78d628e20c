"""What holds of every decision. Each test also counts the scenarios that could have broken it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from recs_core.decision.gate import Gate


def is_over_cap(scenario, name):
    cap = scenario.settings.max_megabytes
    return bool(cap) and scenario.evidence.options[name].megabytes > cap


def is_refused(scenario, name, other):
    return any(row.fails_gate for row in scenario.evidence.comparisons[name, other].values())


def references(scenario):
    return {scenario.in_service or "Base", "Base"}


def leader(scenario):
    return max(scenario.evidence.options, key=lambda name: overall(scenario, name).value)


def overall(scenario, name, other="Base"):
    return scenario.evidence.comparisons[name, other]["everyone"]


@pytest.fixture(scope="module")
def advised(scenarios):
    """Those that have advice, each with what is advised and with its incumbent."""
    found = [(each, each.advice.retriever, each.in_service or "Base") for each in scenarios]
    found = [case for case in found if case[1]]
    assert len(found) > 0.9 * len(scenarios)
    return found


def test_the_advice_passes_the_gate(advised):
    for scenario, name, _ in advised:
        assert Gate(scenario.evidence, scenario.settings).faults(name) == []
        assert not is_over_cap(scenario, name)
        for other in references(scenario):
            assert not is_refused(scenario, name, other) or is_over_cap(scenario, other)


def test_the_advice_says_what_it_passed_over_and_why(advised):
    refused = 0
    for scenario, name, _ in advised[::3]:
        best, passed_over = leader(scenario), scenario.decided.advice["passed_over"].item()
        if overall(scenario, best, name).delta == 0:
            assert passed_over is None
        elif is_over_cap(scenario, best):
            assert passed_over.startswith(f"{best} takes 9.0 MB, over the cap of 5 MB")
        elif Gate(scenario.evidence, scenario.settings).faults(best):
            refused += 1
            assert passed_over.startswith(f"{best} fails the gate, since it ")
        else:
            assert passed_over.startswith(f"{best} ")
    assert refused >= 3


def test_the_incumbent_gives_way_only_on_grounds(advised):
    grounds = []
    for scenario, name, incumbent in advised:
        assert scenario.advice.incumbent == incumbent
        row, options = overall(scenario, name, incumbent), scenario.evidence.options
        is_within_margin = row.lower_bound >= -0.02 * row.other_value
        if name == incumbent:
            grounds.append("kept")
        elif row.verdict == "pays":
            grounds.append("beaten")
        elif is_over_cap(scenario, incumbent):
            grounds.append("over a cap")
        elif is_within_margin and options[name].cost < options[incumbent].cost / 2:
            grounds.append("dear")
        else:
            assert any(is_refused(scenario, incumbent, other) for other in (name, "Base"))
            assert row.delta > 0 or is_within_margin
            grounds.append("refused")
    assert all(grounds.count(each) >= 3 for each in ("kept", "beaten", "over a cap", "dear"))


def test_nothing_is_kept_that_the_gate_would_refuse_in_favour_of_another(advised):
    tempted = 0
    for scenario, name, incumbent in advised:
        gate = Gate(scenario.evidence, scenario.settings)
        for other in scenario.evidence.options:
            if overall(scenario, incumbent, other).fails_gate and not gate.faults(other):
                tempted += 1
                assert name != incumbent
    assert tempted >= 50


def test_only_a_group_of_users_fails_the_gate_and_only_by_more_than_the_margin(scenarios):
    rows = pl.concat(each.comparisons for each in scenarios[::12]).filter(~pl.col("collapsed"))
    losses = rows.filter(verdict="loses").with_columns(
        of_items=pl.col("segment").is_in(["head", "tail"]),
        is_large=pl.col("delta") < -0.02 * pl.col("other_value"),
    )
    assert not rows.filter(pl.col("verdict") != "loses")["fails_gate"].any()
    assert losses["fails_gate"].equals(losses["is_large"] & ~losses["of_items"])
    assert losses["of_items"].any() and not losses["is_large"].all()


def test_groups_of_items_decide_nothing(scenarios):
    for scenario in scenarios[::3]:
        of_users = scenario.comparisons.filter(~pl.col("segment").is_in(["head", "tail"]))
        assert scenario.given(comparisons=of_users).advice == scenario.advice


def test_timings_count_only_under_a_cap_on_latency(scenarios):
    random, changed = np.random.default_rng(0), 0
    for scenario in scenarios[::3]:
        latencies = {name: random.uniform(1, 100) for name in scenario.evidence.options}
        timed = scenario.given(latencies=latencies)
        assert timed.advice == scenario.advice
        if name := timed.given(max_latency_us=60).advice.retriever:
            assert latencies[name] <= 60
            changed += name != scenario.advice.retriever
    assert changed >= 10


def test_the_weighted_metric_decides_as_recall_would_on_its_figures(scenarios):
    changed = 0
    for scenario in scenarios[::3]:
        weighted = scenario.comparisons.filter(metric="recall_weighted")
        as_recall = replace(scenario, comparisons=weighted.with_columns(metric=pl.lit("recall")))
        assert scenario.given(metric="recall_weighted").advice == as_recall.advice
        changed += as_recall.advice.retriever != scenario.advice.retriever
    assert scenarios[0].settings.metric == "recall" and changed >= 10


def test_the_headline_is_the_recall_of_everyone(advised):
    for scenario, name, _ in advised[::9]:
        rows = scenario.comparisons.filter(metric="recall", retriever=name, other="Base")
        figures = dict(rows["segment", "value"].rows())
        headline = scenario.decided.advice["recall_everyone"].item()
        assert headline == figures["everyone"] != figures["all"]


def test_what_is_advised_stays_once_it_is_in_service(advised):
    """Only a step that the old incumbent barred may follow, and it never leads back."""
    for scenario, name, incumbent in advised:
        after = scenario.given(in_service=name).advice.retriever
        assert after == name or (after and is_refused(scenario, after, incumbent))
