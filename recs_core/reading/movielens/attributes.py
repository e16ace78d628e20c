"""MovieLens's files of films and of users, which have no header."""

from collections.abc import Callable
from functools import partial

import polars as pl

GENRES = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance"),
    *("Sci-Fi", "Thriller", "War", "Western"),
)
FIRST_GENRE = 5
"""In u.item, a flag for each genre follows so many other fields."""


def _named(names: tuple[str, ...], table: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(names, table, strict=False)))


def _with_year(films: pl.DataFrame) -> pl.DataFrame:
    return films.with_columns(year=pl.col("title").str.extract(r"\((\d{4})\)"))


def _films_with_flags(table: pl.DataFrame) -> pl.DataFrame:
    films = _named(("id", "title"), table)
    flags = _named(GENRES, table[:, FIRST_GENRE:])
    if flags.width:
        genres = (pl.when(pl.col(name) == "1").then(pl.lit(name)) for name in flags.columns)
        films = films.hstack(flags.select(genres=pl.concat_list(genres).list.drop_nulls()))
    return _with_year(films)


LAYOUTS: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "u.item": _films_with_flags,
    "u.user": partial(_named, ("id", "age", "gender", "occupation")),
    "movies.dat": lambda table: _with_year(_named(("id", "title", "genres"), table)),
    "users.dat": partial(_named, ("id", "gender", "age", "occupation_code")),
}
