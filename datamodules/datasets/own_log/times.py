"""Written times to seconds on the clock that they were written in."""

import polars as pl

from datamodules.datasets.own_log.dates import read_dates
from datamodules.errors import UserError
from datamodules.log_options import LogOptions

DAY = 86_400
EARLIEST, LATEST = 631_152_000, 4_102_444_800  # 1990 and 2100; within them, a number's size tells its unit
UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
_EXCEL_DAY_OF_1970 = 25_569

_ZONE = r"(?:Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?)"
_WRITTEN = (
    r"(?i)^(?P<date>.+?)(?-i:[T\s,_-]+)(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,:]\d+)?)?"
    rf"\s*(?:(?P<half>[AP])\.?M\.?)?\s*(?P<zone>{_ZONE})?(?P<year>\s\d{{4}})?$"
)
text = pl.col("text")


def join_date(date: pl.Expr, time: pl.Expr) -> pl.Expr:
    """One timestamp from a date and a time of day. A time that has its own date stands alone."""
    # A workbook gives a date a time of midnight, and a time a date in 1899.
    day = date.str.strip_chars().str.replace(r"[ T]00:00:00(\.0+)?$", "")
    clock = time.str.replace(r"^1899-12-3[01] ", "")
    only_clock = clock.str.contains(r"^(\d\d?:\d\d|\d\d?\.\d\d(\.\d\d)?$|\d{6}$)")
    return pl.when(only_clock & day.is_not_null()).then(day + " " + clock).otherwise(time)


def read_times(texts: pl.Series, options: LogOptions) -> pl.DataFrame:
    """For each text, `clock` in seconds since 1970 (null if unreadable), and its written `offset` from UTC if any."""
    frame = texts.alias("text").to_frame()
    if options.time_format:
        try:
            return _select(frame, *_formatted(options.time_format))
        except pl.exceptions.PolarsError as error:
            raise UserError(f"--time-format {options.time_format!r}: {str(error).splitlines()[0]}") from error
    # The cheap readers go first, and each gets only what is left.
    times = _select(frame, *_unix())
    for read in (_read_iso, lambda rest: _read_written(rest, options.date_order)):
        unread = times["clock"].is_null()
        if unread.all():
            times = read(frame)
        elif unread.any():
            at, found = unread.arg_true(), read(frame.filter(unread))
            times = pl.DataFrame([column.scatter(at, found[column.name]) for column in times])
    return times


def offset_seconds(zone: pl.Expr) -> pl.Expr:
    """The seconds in `+01:00`, `-0530`, `GMT+2` or `Z`; null for anything else."""
    parts = zone.str.extract_groups(r"([+-])(\d\d?):?(\d\d)?$").struct
    hours, minutes = (parts[index].cast(pl.Int32, strict=False).fill_null(0) for index in (1, 2))
    valid = zone.str.contains(f"(?i)^{_ZONE}$") & (hours <= 14) & (minutes < 60)
    return pl.when(valid).then((hours * 3600 + minutes * 60) * pl.when(parts[0] == "-").then(-1).otherwise(1))


def _select(frame: pl.DataFrame, clock: pl.Expr, offset: pl.Expr) -> pl.DataFrame:
    times = frame.lazy().with_columns(clock=clock.cast(pl.Int64), offset=offset.cast(pl.Int32))
    return times.select("clock", "offset").collect(engine="streaming")


def _plausible(seconds: pl.Expr) -> pl.Expr:
    return pl.when(seconds.is_between(EARLIEST, LATEST)).then(seconds)


def _whole_number() -> pl.Expr:
    number = pl.when(text.str.contains(r"^[0-9]+([.,][0-9]*)?$")).then(text)
    return number.str.replace(r"[.,].*", "").cast(pl.Int64, strict=False)


def _unix() -> tuple[pl.Expr, pl.Expr]:
    number = _whole_number()
    return pl.coalesce(_plausible(number // unit) for unit in UNITS.values()), pl.lit(0)


def _formatted(pattern: str) -> tuple[pl.Expr, pl.Expr]:
    if pattern in UNITS:
        seconds = _whole_number() // UNITS[pattern]
        return pl.when(seconds <= LATEST).then(seconds), pl.lit(0)
    if pattern == "excel":
        days = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False) - _EXCEL_DAY_OF_1970
        return _plausible((days * DAY * 1000).round() // 1000), pl.lit(None)
    if "%" not in pattern:
        raise UserError(f"--time-format takes a strftime pattern, excel or one of {', '.join(UNITS)}, not {pattern!r}.")
    seconds = _plausible(text.str.to_datetime(pattern, strict=False).dt.epoch("s"))
    if "%z" not in pattern and "%:z" not in pattern:
        return seconds, pl.lit(0 if "%s" in pattern else None)
    offset = offset_seconds(text.str.extract(r"^.*([+-]\d\d:?\d\d)"))
    return seconds + offset, offset


def _read_iso(frame: pl.DataFrame) -> pl.DataFrame:
    clock = text.str.head(19).str.replace("T", " ", literal=True)
    zone = text.str.slice(19).str.replace(r"^[.,][0-9]+", "").str.strip_chars_start()
    parts = frame.lazy().select(
        clock=_plausible(clock.str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False, cache=False).dt.epoch("s")),
        zone=zone.cast(pl.Categorical),
    )
    return _with_offsets(parts.collect(engine="streaming"))


def _read_written(frame: pl.DataFrame, order: str | None) -> pl.DataFrame:
    spelled = text.str.replace(r"^(\d{8}|\S+[T_ ])(\d\d)(\d\d)(\d\d)(\D|$)", "$1 $2:$3:$4$5")
    hour, minute, second = (pl.col(name).cast(pl.Int64, strict=False) for name in ("hour", "minute", "second"))
    half, second = pl.col("half").str.to_uppercase(), second.fill_null(0)
    valid = (hour <= pl.when(half.is_null()).then(23).otherwise(12)) & (minute < 60) & (second <= 60)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + (half == "P") * 12)
    parts = (
        frame.lazy()
        .select(spelled.str.extract_groups(_WRITTEN))
        .unnest("text")
        .select(
            date=(pl.col("date") + pl.col("year").fill_null("")).cast(pl.Categorical),
            clock=pl.when(valid).then(hour * 3600 + minute * 60 + second),
            zone=pl.col("zone").fill_null("").cast(pl.Categorical),
        )
        .collect(engine="streaming")
    )
    dates = read_dates(parts["date"].drop_nulls().unique().to_list(), order)
    days = pl.Series(list(dates.values()), dtype=pl.Date).dt.epoch("s")
    midnight = look_up(parts["date"], pl.Series(list(dates), dtype=pl.String), days)
    return _with_offsets(parts.select("zone", clock=_plausible(midnight + pl.col("clock"))))


def _with_offsets(parts: pl.DataFrame) -> pl.DataFrame:
    """Turn `zone` into `offset`, and unread the rows whose zone is none."""
    zones = parts.select(pl.col("zone").drop_nulls().unique().cast(pl.String))
    offset = look_up(parts["zone"], zones["zone"], zones.select(offset_seconds(pl.col("zone"))).to_series())
    understood = (pl.col("zone") == "") | pl.col("offset").is_not_null()
    return parts.with_columns(offset=offset.cast(pl.Int32)).select(pl.when(understood).then("clock"), "offset")


def look_up(column: pl.Series, texts: pl.Series, values: pl.Series) -> pl.Series:
    """The value for each text of a categorical column, or null. The work is by code, not by text."""
    if texts.is_empty():
        return pl.repeat(None, len(column), dtype=values.dtype, eager=True)
    codes = texts.cast(pl.Categorical).to_physical()
    return column.to_physical().replace_strict(codes, values, default=None, return_dtype=values.dtype)
