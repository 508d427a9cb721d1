"""Clock readings to UTC and the local offset."""

import polars as pl

from datamodules.datasets.own_log.times import offset_seconds
from datamodules.errors import UserError

clock, offset, time = pl.col("clock"), pl.col("offset"), pl.col("time")


def to_utc(rows: pl.DataFrame, zone: str | None) -> pl.DataFrame:
    """Add `time`, set `offset`, and mark the clock readings that occur twice as `repeated`.

    `time` is null for a reading that the zone's clock skips.
    """
    fixed = pl.select(offset_seconds(pl.lit(zone, pl.String))).item()
    if zone is None or fixed is not None:
        return rows.with_columns(
            time=clock - offset.fill_null(fixed or 0),
            offset=offset.fill_null(0) if zone is None else pl.lit(fixed, pl.Int32),
            repeated=False,
        )
    try:
        pl.Series([0]).cast(pl.Datetime("ms")).dt.replace_time_zone(zone)
    except pl.exceptions.PolarsError:
        raise UserError(f"There is no time zone {zone!r}. Give --time-zone as Europe/Berlin, UTC or +02:00.") from None
    reading = _datetime(pl.when(offset.is_null()).then(clock))
    first, second = (
        reading.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").dt.epoch("s")
        for which in (pl.lit("earliest"), pl.lit("latest"))
    )
    rows = rows.with_columns(time=pl.coalesce(clock - offset, first), second=second)
    rows = rows.with_columns(repeated=(time < pl.col("second")).fill_null(False))
    if rows["repeated"].any():
        rows = rows.with_columns(time=pl.when(_in_second_pass()).then("second").otherwise(time))
    local = _datetime(time).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return rows.drop("second").with_columns(
        offset=(local.dt.base_utc_offset() + local.dt.dst_offset()).dt.total_seconds().cast(pl.Int32)
    )


def _in_second_pass() -> pl.Expr:
    """In a user's rows that otherwise run forward, the repeated hour starts over where the clock steps back."""
    repeated = pl.col("repeated")
    steps_back = (time.diff() < 0).fill_null(False)
    starts_over = steps_back & repeated & repeated.shift(fill_value=False)
    in_order = ~(steps_back & ~starts_over).any()
    latest_restart = pl.when(starts_over).then(clock).forward_fill()
    same_night = (clock - latest_restart).abs() < 3 * 3600
    return repeated & (in_order & same_night.fill_null(False)).over("user")


def _datetime(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1000).cast(pl.Datetime("ms"))
