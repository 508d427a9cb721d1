"""From gathered text to records, with every row accounted for."""

import polars as pl

from datamodules.datasets.base import Records
from datamodules.datasets.own_log.columns import plain
from datamodules.datasets.own_log.gather import NAMES
from datamodules.datasets.own_log.ledger import Ledger
from datamodules.datasets.own_log.times import look_up, read_times
from datamodules.datasets.own_log.zones import to_utc
from datamodules.errors import UserError
from datamodules.log_options import LogOptions

LAUNCH_EVENTS = (
    "open,opened,app open,app opened,launch,launched,app launch,app launched,start,started,app start,resume,resumed,"
    "foreground,app foreground,move to foreground,moved to foreground,activity resumed"
)
_MEND = "Mend it"


def to_records(rows: pl.DataFrame, ledger: Ledger, options: LogOptions, launches_only: bool) -> Records:
    rows = ledger.drop(rows, pl.col("empty"), "drop empty rows")
    rows = ledger.drop(rows, pl.col("title"), "drop rows above the header")
    rows = ledger.refuse(rows, pl.col("too_long"), "more cells than the header", "Quote names that hold the separator")
    rows = _tidy_names(rows.drop("empty", "title", "too_long"), ledger)
    if options.ignore_apps:
        rows = ledger.count(_without_apps(rows, options.ignore_apps), f"drop apps that match {options.ignore_apps}")
    if options.launch_events and "event" not in rows.columns:
        raise UserError("--launch-events needs a column of event types. Name it with --event-column.")
    if launches_only and "event" in rows.columns and rows.height:
        rows = _launches(rows, ledger, options.launch_events or LAUNCH_EVENTS)
    for role in ("app", "user"):
        rows = ledger.refuse(rows, pl.col(role).is_null(), f"no {role}", _MEND)
    rows = _timed(rows, ledger, options)
    categories = _categories(rows, ledger) if "category" in rows.columns else {}
    wanted = [name for name in ("user", "app", "time", "offset", "place") if name in rows.columns]
    return Records(rows.select(wanted), ledger.steps, categories)


def _distinct(column: pl.Series) -> pl.Series:
    return column.unique().drop_nulls().cast(pl.String).sort()


def _among(name: str, texts: pl.Series) -> pl.Expr:
    return pl.col(name).to_physical().is_in(texts.cast(pl.Categorical).to_physical().implode()).fill_null(False)


def _tidy_names(rows: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """Trim names and compose their accents, so that two names that look the same are the same."""
    for role in (role for role in NAMES if role in rows.columns):
        names = _distinct(rows[role])
        tidy = names.str.strip_chars().str.normalize("NFC")
        if (tidy != names).any() or (tidy == "").any():
            changed = rows.select(_among(role, names.filter(tidy != names)).sum()).item()
            tidied = look_up(rows[role], names, tidy.replace("", None).cast(pl.Categorical))
            rows = rows.with_columns(tidied.alias(role))
            if changed:
                ledger.count(rows, f"tidy spaces and accents in the {role} of {changed:,} rows")
    return rows


def _without_apps(rows: pl.DataFrame, pattern: str) -> pl.DataFrame:
    apps = _distinct(rows["app"])
    try:
        return rows.filter(~_among("app", apps.filter(apps.str.contains(f"(?i){pattern}"))))
    except pl.exceptions.PolarsError:
        raise UserError(
            f"--ignore-apps {pattern!r} is not a regular expression. Try one like 'screen|^home'."
        ) from None


def _launches(rows: pl.DataFrame, ledger: Ledger, launch_events: str) -> pl.DataFrame:
    wanted = {plain(name) for name in launch_events.split(",")}
    events = _distinct(rows["event"])
    launches = events.filter([plain(event) in wanted for event in events])
    if launches.is_empty():
        raise UserError(
            f"None of the event types ({', '.join(map(repr, events.head(10)))}) stands for a launch. "
            "Name those that do with --launch-events, or keep every row with --event-column none."
        )
    return ledger.count(rows.filter(_among("event", launches)), f"keep the launches ({', '.join(launches)})")


def _timed(rows: pl.DataFrame, ledger: Ledger, options: LogOptions) -> pl.DataFrame:
    rows = ledger.refuse(rows, pl.col("text").fill_null("") == "", "no time", _MEND)
    rows = rows.hstack(read_times(rows["text"], options))
    fix = "Mend it, give --time-format (a strftime pattern, seconds, milliseconds or excel) or --date-order"
    rows = ledger.refuse(rows, pl.col("clock").is_null(), "an unreadable time", fix, show="text")
    if options.time_zone is None and 0 < rows["offset"].null_count() < rows.height:
        fault = "a time without a zone among times that have one"
        rows = ledger.refuse(rows, pl.col("offset").is_null(), fault, "Give --time-zone", show="text")
    rows = to_utc(rows, options.time_zone)
    fault = f"a time that the clocks of {options.time_zone} skip"
    rows = ledger.refuse(rows, pl.col("time").is_null(), fault, "Check --time-zone", show="text")
    if repeated := rows["repeated"].sum():
        ledger.count(rows, f"place {repeated:,} times of an hour that the clocks repeat")
    return rows


def _categories(rows: pl.DataFrame, ledger: Ledger) -> dict[str, str]:
    """Each app's first category in the log."""
    pairs = rows.select("app", "category").drop_nulls().unique(maintain_order=True)
    if torn := pairs.filter(pl.col("app").is_duplicated())["app"].n_unique():
        ledger.count(rows, f"keep the first category of {torn:,} apps that have several")
    return dict(pairs.unique("app", keep="first", maintain_order=True).iter_rows())
