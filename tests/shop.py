"""A made-up shop with ten taste groups and 250 rows a day, from Monday 7 September 2026."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

START = datetime(2026, 9, 7)
ITEMS, USERS, GROUPS, ROWS_A_DAY, TASTE = 400, 1000, 10, 250, 0.6


@cache
def log(days=87, seed=0):
    """The first `days` days. More days leave the earlier ones as they were."""
    random = np.random.default_rng(seed)
    popular = 1 / np.arange(1, ITEMS + 1)
    popular = random.permutation(popular / popular.sum())
    item_group, user_group = random.integers(0, GROUPS, ITEMS), random.integers(0, GROUPS, USERS)
    liked = [popular * (item_group == group) for group in range(GROUPS)]
    chances = [(1 - TASTE) * popular + TASTE * each / each.sum() for each in liked]
    rows = []
    for day in range(days):
        today = np.random.default_rng([seed, day])
        users = today.integers(0, USERS, ROWS_A_DAY)
        seconds = np.sort(today.integers(0, 86_400, ROWS_A_DAY))
        for user, second in zip(users.tolist(), seconds.tolist(), strict=True):
            item = today.choice(ITEMS, p=chances[user_group[user]])
            rows.append((user + 1, int(item) + 1, START + timedelta(day, second)))
    return pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")


def with_sale(rows, week):
    """In that week, counted from 0, 70% of the rows go to the five slowest sellers."""
    random, start = np.random.default_rng(1), START + timedelta(weeks=week)
    slow = rows["item_id"].value_counts().sort("count", "item_id")["item_id"][:5].to_numpy()
    in_week = rows["timestamp"].is_between(start, start + timedelta(weeks=1)).to_numpy()
    on_sale = in_week & (random.random(len(rows)) < 0.7)
    return rows.with_columns(
        item_id=np.where(on_sale, random.choice(slow, len(rows)), rows["item_id"].to_numpy())
    )


def until(rows, day):
    return rows.filter(pl.col("timestamp") < START + timedelta(day))
