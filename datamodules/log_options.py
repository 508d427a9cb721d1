"""How to read a user's own log. Standard library only, so that the command line's help is instant."""

from dataclasses import dataclass, field

CONTEXT_HELP = "further columns that models may read, such as wifi,battery"


def _option(text: str) -> str | None:
    return field(default=None, metadata={"help": text})


def _flag(text: str) -> bool:
    return field(default=False, metadata={"help": text})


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
    context: str | None = _option(CONTEXT_HELP)
    columns: str | None = _option("names for the columns of a file with no header, in order, such as user,time,app")
    launch_events: str | None = _option("event types that stand for a launch, separated by commas")
    ignore_apps: str | None = _option("regular expression for apps to leave out, such as '^com.android|settings'")
    only_apps: str | None = _option("regular expression for the only apps to keep")
    keep_system_apps: bool = _flag("keep home screens, System UI, lock screens and keyboards")
    date_order: str | None = _option("dmy, mdy or ymd: how to read a date such as 01/02/03")
    time_format: str | None = _option("a strftime pattern for the times, or seconds, milliseconds or excel")
    time_zone: str | None = _option("where the log was kept, such as Europe/Berlin or +02:00")
    separator: str | None = _option("the character between columns of a text file, or 'tab'")
    encoding: str | None = _option("encoding of a text file that is not UTF-8, such as cp1252 or utf-16")
    sheet: str | None = _option("the sheet to read in a workbook, or the table in a database")
    no_collector: bool = _flag("read a plain table, even if it looks like a known collector's export")
    shuffle_ties: bool = _flag("shuffle rows that share a time and have no known order, instead of stopping")
    skip_bad_rows: bool = _flag("count unreadable rows and go on, instead of stopping")

    @property
    def stated(self) -> dict[str, str | bool]:
        """The options that are not at their defaults."""
        return {name: value for name, value in vars(self).items() if value != getattr(LogOptions, name)}

    @property
    def context_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(str.strip, (self.context or "").split(",")))))

    @property
    def named_columns(self) -> dict[str, str]:
        """The columns that are named here, by role: `app`, `time` and so on."""
        named = {option: name for option, name in vars(self).items() if option.endswith("_column") and name}
        return {option.removesuffix("_column"): name for option, name in named.items()}
