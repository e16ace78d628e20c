"""What GroupLens publishes."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Release:
    """One MovieLens archive, and the files in it that the benchmark reads."""

    name: str
    folder: str
    ratings: str = "ratings.csv"
    titles: str = "movies.csv"
    profiles: str | None = None
    split: Literal["cold-start", "leave-one-out"] = "leave-one-out"
    archive_sha256: str | None = None
    ratings_sha256: str | None = None

    @property
    def files(self) -> list[str]:
        return list(filter(None, [self.ratings, self.titles, self.profiles]))

    @property
    def archive(self) -> str:
        return f"{self.name}.zip"


RELEASES = {
    release.name: release
    for release in (
        Release(
            "ml-100k",
            folder="ml-100k",
            ratings="u.data",
            titles="u.item",
            profiles="u.user",
            split="cold-start",
            archive_sha256="50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
            ratings_sha256="06416e597f82b7342361e41163890c81036900f418ad91315590814211dca490",
        ),
        Release(
            "ml-1m",
            folder="ml-1m",
            ratings="ratings.dat",
            titles="movies.dat",
            profiles="users.dat",
            archive_sha256="a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
        ),
        Release("ml-latest-small", folder="ml-latest-small"),
        Release("ml-10m", folder="ml-10M100K", ratings="ratings.dat", titles="movies.dat"),
        Release("ml-20m", folder="ml-20m"),
        Release("ml-25m", folder="ml-25m"),
        Release("ml-32m", folder="ml-32m"),
    )
}
