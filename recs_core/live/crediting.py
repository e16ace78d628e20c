"""What came of each served list: the rows that its user had after it, and its hits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from recs_core.data.details import WEIGHT
from recs_core.data.durations import DAY
from recs_core.data.interactions import Interactions
from recs_core.data.item_filter import ItemFilter
from recs_core.data.served_lists import meeting
from recs_core.data.sessions import GUEST
from recs_core.live.interleaving import CHALLENGER, INCUMBENT
from recs_core.live.record_files import RecordFiles

_FIGURES = ["wanted", "hits", "challenger_hits", "incumbent_hits"]


@dataclass(frozen=True, eq=False)
class LaterRows:
    """The log, as served lists are judged by it."""

    log: Interactions
    window: int
    timezone: str
    item_filter: ItemFilter
    blocked: pl.Series | None = None

    @cached_property
    def rows(self) -> pl.DataFrame:
        """`user`, `item`, `time`, whether it `counts`, and any `weight`. Times are the log's."""
        log = self.log
        counts = np.ones(len(log), bool)
        if self.item_filter.placement.knows_user and not self.item_filter.allow_repeats:
            counts = log.first_rows(log.items) == np.arange(len(log))
        if self.blocked is not None:
            counts &= ~log.item_ids.is_in(self.blocked.implode()).to_numpy()[log.items]
        keys = log.user_ids.to_frame("user").select(user=_as_key(pl.col("user")))["user"]
        rows = log.to_rows().with_columns(user=keys.gather(log.groups()), counts=counts)
        return rows.select("user", "item", "time", "counts", pl.col(f"^{WEIGHT}$"))

    @cached_property
    def _midnight(self) -> str | None:
        """For a log of dates alone, the zone in which all its times are midnight."""
        moments = pl.Series(self.log.times).cast(pl.Datetime("ns", "UTC"))
        zones = ("UTC", self.timezone)
        clocks = (moments.dt.convert_time_zone(zone).dt.time().cast(pl.Int64) for zone in zones)
        return next((zone for zone, own in zip(zones, clocks, strict=True) if not own.max()), None)

    @property
    def grain(self) -> int:
        return DAY if self._midnight else 0

    def credited(self, files: RecordFiles) -> pl.DataFrame:
        """The records of known visitors whose window has closed, with their `_FIGURES`."""
        lists = self._timed(files.without_lists())
        met = meeting(
            self.rows.filter("counts"), lists["user", "served", "request_id"], self.window
        )
        met = met.select("request_id", "item").unique()
        figures = self._figures(met, files.lists_of(met["request_id"]))
        closed = lists.filter(pl.col("served") + self.window <= self.log.end)
        return closed.join(figures, "request_id", "left", maintain_order="left").with_columns(
            pl.col(_FIGURES).fill_null(0)
        )

    def _timed(self, records: pl.DataFrame) -> pl.DataFrame:
        """With their `user`, their `day` in the shop's zone, and when they were `served`."""
        local = pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone(self.timezone)
        served = pl.col("time").dt.epoch("ns")
        if self._midnight == "UTC":
            served = local.dt.date().dt.epoch("ns") + DAY - 1
        elif self._midnight:
            served = local.dt.truncate("1d").dt.offset_by("1d").dt.epoch("ns") - 1
        guest = pl.lit(GUEST if self._has_guests else "") + pl.col("session_id")
        return (
            records.filter(placement=self.item_filter.placement)
            .sort("time", maintain_order=True)
            .with_columns(user=_as_key(pl.coalesce("user_id", guest)), served=served)
            .with_columns(day=local.dt.date())
            .drop_nulls("user")
        )

    @property
    def _has_guests(self) -> bool:
        """If not, a session's id may stand in the log as its user's."""
        return bool(self.log.user_ids.str.starts_with(GUEST).any())

    def _figures(self, met: pl.DataFrame, lists: pl.DataFrame) -> pl.DataFrame:
        def exploded(table: pl.DataFrame, items: str, *more: str) -> pl.DataFrame:
            rows = table.select("request_id", items, *more).explode(
                items, *more, empty_as_null=True
            )
            return rows.rename({items: "item"})

        pair = ["request_id", "item"]
        if self.item_filter.placement.hides_context:
            met = met.join(exploded(lists, "context"), pair, "anti")
        hits = met.join(exploded(lists, "item_ids").with_columns(hit=True), pair, "left")
        teams = exploded(lists.drop_nulls("teams"), "item_ids", "teams")
        return (
            hits.join(teams, pair, "left")
            .group_by("request_id")
            .agg(
                wanted=pl.len(),
                hits=pl.col("hit").sum(),
                challenger_hits=(pl.col("teams") == CHALLENGER).sum(),
                incumbent_hits=(pl.col("teams") == INCUMBENT).sum(),
            )
        )


def _as_key(ids: pl.Expr) -> pl.Expr:
    """A service takes 7 for `7.0`."""
    return ids.str.strip_suffix(".0")
