"""How to read a user's own log. Standard library only, so that the command line's help is instant."""

from dataclasses import dataclass, field


def _option(text: str) -> str | None:
    return field(default=None, metadata={"help": text})


@dataclass(frozen=True)
class LogOptions:
    """What the reader cannot tell from the log itself. Each field is also a command-line option."""

    user_column: str | None = _option("column of user ids; with none, each file is one person")
    app_column: str | None = _option("column of app names")
    time_column: str | None = _option("column of timestamps, or of times of day beside a date column")
    date_column: str | None = _option("column of dates, where date and time are apart")
    event_column: str | None = _option("column of event types")
    place_column: str | None = _option("column of place ids")
    category_column: str | None = _option("column of app categories")
    columns: str | None = _option("names for the columns of a file with no header, in order, such as user,time,app")
    launch_events: str | None = _option("event types that stand for a launch, separated by commas")
    ignore_apps: str | None = _option("regular expression for pseudo-apps to leave out, such as '^Screen (on|off)'")
    date_order: str | None = _option("dmy, mdy or ymd: how to read a date such as 01/02/03")
    time_format: str | None = _option("a strftime pattern for the times, or seconds, milliseconds or excel")
    time_zone: str | None = _option("where the log was kept, such as Europe/Berlin or +02:00")
    separator: str | None = _option("the character between columns of a text file, or 'tab'")
    encoding: str | None = _option("encoding of a text file that is not UTF-8, such as cp1252 or utf-16")
    sheet: str | None = _option("the sheet to read in a workbook")
    skip_bad_rows: bool = field(
        default=False, metadata={"help": "count unreadable rows and go on, instead of stopping"}
    )
