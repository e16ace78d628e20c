import numpy as np
import pytest

from recs_core.data.stray_times import usual_times

DAY = 86_400 * 10**9
YEAR = list(range(19_000, 19_365))


@pytest.mark.parametrize(
    ("others", "usual"),
    [
        pytest.param([47_000], (19_000, 19_364), id="one row in 2098"),
        pytest.param([47_000] * 70, (19_000, 19_364), id="a sixth of the rows in 2098"),
        pytest.param([0, 19_730], (19_000, 19_364), id="a zero, and a year mistyped"),
        pytest.param([19_380], (19_000, 19_380), id="a short pause"),
        pytest.param([19_730] * 70, (19_000, 19_730), id="a second season"),
        pytest.param([18_700], (18_700, 19_364), id="a slow start"),
    ],
)
def test_only_times_beyond_a_long_gap_are_stray(others, usual):
    assert usual_times(np.array(YEAR + others) * DAY) == (usual[0] * DAY, usual[1] * DAY)
