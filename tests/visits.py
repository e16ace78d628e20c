"""Made-up logs with sessions and guests."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

START = datetime(2024, 1, 1)
COLUMNS = ["user", "session_id", "item", "time"]


def visits(seed=0, sessions=600, users=60, items=60, aisles=6, days=28, tied=False):
    """A session stays in one aisle, mostly its visitor's own. With one aisle, it is pure noise.

    A third are a guest's. Unless they are `tied`, a session's rows are hours apart,
    so that some cross a cut.
    """
    random, rows = np.random.default_rng(seed), []
    for session in range(sessions):
        visitor = random.integers(users)
        user = None if random.random() < 1 / 3 else f"u{visitor}"
        moment = START + timedelta(minutes=int(random.integers(days * 1440)))
        aisle = visitor % aisles if random.random() < 0.7 else random.integers(aisles)
        for _ in range(random.integers(1, 8)):
            item = aisle + aisles * random.integers(items // aisles)
            rows.append((user, f"s{session}", str(item), moment))
            moment += timedelta(minutes=0 if tied else int(random.integers(1, 300)))
    return pl.DataFrame(rows, COLUMNS, orient="row")
