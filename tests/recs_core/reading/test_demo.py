import numpy as np
import polars as pl
import pytest
from numpy.typing import NDArray
from pydantic import ValidationError

from recs_core.reading import demo
from recs_core.reading.demo import Demo


@pytest.fixture(scope="module")
def log() -> pl.DataFrame:
    """The default log, with each row's place in its user's history, from 0 to 1."""
    return Demo().log().with_columns(age=(pl.col("time").rank() / pl.len()).over("user"))


def matrix(rows: pl.DataFrame) -> NDArray[np.float64]:
    dense = np.zeros((Demo().users, Demo().items))
    dense[rows["user"].cast(int) - 1, rows["item"].cast(int) - 1] = 1
    return dense


def recall_at_50(scores: NDArray[np.float64], log: pl.DataFrame) -> float:
    seen = matrix(log.filter(pl.col("age") <= 0.8))
    held_out = matrix(log.filter(pl.col("age") > 0.8))
    best = np.argsort(np.where(seen, np.inf, -scores))[:, :50]
    return float(np.mean(np.take_along_axis(held_out, best, 1).sum(1) / held_out.sum(1)))


def neighbour_scores(log: pl.DataFrame, since: float, until: float) -> NDArray[np.float64]:
    train = matrix(log.filter(pl.col("age") <= 0.8))
    unit = train / np.sqrt(train.sum(0) + 1)
    history = matrix(log.filter(pl.col("age").is_between(since, until)))
    return np.asarray(history @ unit.T @ unit)


@pytest.mark.parametrize(
    ("users", "items", "rows"), [(600, 800, 30_000), (1, 16, 2), (50, 17, 200), (40, 400, 4_000)]
)
def test_the_log_has_the_size_asked_for_and_no_pair_twice(
    users: int, items: int, rows: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(demo, "CHUNK_ROWS", 3_000)
    settings = Demo(users=users, items=items, rows=rows)
    log = settings.log()
    assert log.schema == {
        "user": pl.String,
        "item": pl.String,
        "value": pl.Float64,
        "time": pl.Int64,
    }
    assert len(log) == log.n_unique(["user", "item"]) == rows
    assert log["user"].n_unique() == users
    assert set(log["item"]) <= set(settings.titles()["item"])
    assert set(log["value"]) <= {1, 2, 3, 4, 5}
    assert set(log["time"].cast(pl.Datetime("ns")).dt.year()) == {2024}


def test_the_seed_alone_decides_the_log() -> None:
    assert Demo(seed=1).log().equals(Demo(seed=1).log())
    assert not Demo(seed=1).log().equals(Demo(seed=2).log())


def test_titles_say_that_they_are_synthetic_and_name_the_taste() -> None:
    titles: dict[str, str] = dict(Demo().titles().iter_rows())
    assert len(titles) == 800
    assert titles["100"] == "Synthetic Action 100"
    assert titles["101"] == "Synthetic Comedy 101"


@pytest.mark.parametrize("column", ["user", "item"])
def test_the_busiest_fifth_has_over_two_fifths_of_the_rows(log: pl.DataFrame, column: str) -> None:
    counts = log[column].value_counts(sort=True)["count"]
    assert counts.head(len(counts) // 5).sum() > 0.4 * len(log)


def test_items_appear_and_fade(log: pl.DataFrame) -> None:
    # Quartiles, because the few who browse at random pick an item at any time.
    spread = pl.col("time").quantile(0.75) - pl.col("time").quantile(0.25)
    of_an_item = log.group_by("item").agg(spread).select(pl.col("time").median()).item()
    assert of_an_item < 0.75 * log.select(spread).item()


def test_neighbours_clearly_beat_popularity(log: pl.DataFrame) -> None:
    popularity = matrix(log.filter(pl.col("age") <= 0.8)).sum(0)
    assert recall_at_50(neighbour_scores(log, 0, 0.8), log) > 1.5 * recall_at_50(popularity, log)


def test_recent_history_predicts_better_than_old(log: pl.DataFrame) -> None:
    old, recent = neighbour_scores(log, 0, 0.4), neighbour_scores(log, 0.4, 0.8)
    assert recall_at_50(recent, log) > 1.5 * recall_at_50(old, log)


@pytest.mark.parametrize("rows", [1_199, 120_001])
def test_rows_that_cannot_fit_are_refused_with_the_range(rows: int) -> None:
    with pytest.raises(ValidationError, match=r"from 1,200 .* to 120,000"):
        Demo(rows=rows)
