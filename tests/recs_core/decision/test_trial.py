from datetime import timedelta

import pytest

from recs_core.decision.trial import ending


@pytest.mark.parametrize(
    ("verdict", "days", "faults", "outcome"),
    [
        ("unclear", 13.9, [], None),
        ("unclear", 14, [], "withdrawn"),
        ("pays", 20, [], "promoted"),
        ("pays", 2, ["It is over a cap."], "withdrawn"),
        ("loses", 2, [], "withdrawn"),
    ],
)
def test_only_a_win_that_passes_the_gate_promotes(verdict, days, faults, outcome):
    end = ending(verdict, timedelta(days), timedelta(14), faults)
    assert (end and end.outcome) == outcome
