"""Times are nanoseconds since 1970, in UTC. These turn them into dates, and back."""

from datetime import UTC, datetime, timedelta

LAST_POSITION = 10**17
"""A time before 1974 is only a position in the log."""
_EPOCH = datetime.fromtimestamp(0, UTC)


def as_moment(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time // 1000)


def moment_name(time: int) -> str:
    """As in messages, and in the names of files."""
    return f"{as_moment(time):%Y-%m-%dT%H%M}".removesuffix("T0000")


def as_time(moment: datetime) -> int:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000
