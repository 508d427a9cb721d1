"""Which row is the header, and which column holds what."""

import re
import unicodedata
from dataclasses import dataclass

import polars as pl

from datamodules.datasets.own_log.tables import Table
from datamodules.errors import UserError
from datamodules.log_options import LogOptions

# Compared without case, accents, spaces or punctuation. Where a log has several, the first in the list wins.
USUAL_NAMES = {
    "user": "user userid uid username participant participantid panelist panelistid subject subjectid person personid "
    "respondent respondentid device deviceid",
    "app": "app appname application applicationname package packagename apppackage apppackagename pkg appid "
    "applicationid bundle bundleid applabel",
    "time": "timestamp datetime time ts starttime starttimestamp startdatetime start startedat eventtime "
    "eventtimestamp launchtime opentime openedat localtime timeofday unixtime unixtimestamp epoch timestampms "
    "timems epochms timestamputc datetimeutc timeutc dateandtime",
    "date": "date day startdate eventdate",
    "event": "eventtype event eventname interactiontype action type",
    "place": "place placeid location locationid station stationid basestation cell cellid",
    "category": "category appcategory categoryname genre",
}
TITLE_ROWS = 50
_MAY_BE_PEOPLE = re.compile(r"^(p?id|name|who|owner|phone)$|user|particip|person|subject")


@dataclass(frozen=True)
class Layout:
    """Where a table keeps its records."""

    columns: dict[str, int]
    """The position of each role that the table has: keys of `USUAL_NAMES`."""
    header: list[str]
    first_row: int


def find_layout(table: Table, head: pl.DataFrame, options: LogOptions) -> Layout:
    """The layout under the first header that names an app and a time. `head` is the table's first rows."""
    if options.columns:
        headers = [(options.columns.split(","), 0)]
    elif table.header is not None:
        headers = [(table.header, 0)]
    else:
        rows = head.head(TITLE_ROWS).fill_null("").rows()
        headers = [(list(row), index + 1) for index, row in enumerate(rows) if "".join(row).strip()]
    if not headers or not head.width:
        raise UserError(f"{table.name} is empty. Check --data.")
    layouts = [Layout(_match(names, options), _trim(names), first_row) for names, first_row in headers]
    layout = next((layout for layout in layouts if {"app", "time"} <= layout.columns.keys()), None)
    layout = layout or max(layouts, key=lambda layout: (len(layout.columns), len(layout.header)))
    _check(layout, table, head, options)
    return layout


def check_one_person(layout: Layout, table: Table, head: pl.DataFrame) -> None:
    """Refuse to pool everybody's rows when a column with an unusual name may tell people apart."""
    for index, name in enumerate(layout.header):
        values = head.to_series(index).slice(layout.first_row).drop_nulls()
        unused = index not in layout.columns.values()
        if unused and _MAY_BE_PEOPLE.search(plain(name)) and 1 < values.n_unique() < len(values):
            raise UserError(
                f"{table.name}: if the column {name!r} tells people apart, pass --user-column {name!r}; "
                "if the log is one person's, pass --user-column none."
            )


def plain(name: str) -> str:
    """A name without case, accents, spaces or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


def _match(header: list[str], options: LogOptions) -> dict[str, int]:
    exact = [name.strip() for name in header]
    names = [plain(name) for name in header]
    columns: dict[str, int] = {}
    given = {role: name for role in USUAL_NAMES if (name := getattr(options, f"{role}_column"))}
    for role, name in given.items():
        if name in exact:
            columns[role] = exact.index(name)
        elif plain(name) and plain(name) in names:
            columns[role] = names.index(plain(name))
    free = [None if index in columns.values() else name for index, name in enumerate(names)]
    for role, usual in USUAL_NAMES.items():
        if role not in given and (found := [name for name in usual.split() if name in free]):
            columns[role] = free.index(found[0])
    if "time" not in columns and "time" not in given and "date" in columns:
        columns["time"] = columns.pop("date")
    return columns


def _trim(header: list[str]) -> list[str]:
    names = [name.strip() for name in header]
    while names and not names[-1]:
        names.pop()
    return names


def _check(layout: Layout, table: Table, head: pl.DataFrame, options: LogOptions) -> None:
    seen = ", ".join(repr(name[:30]) for name in layout.header[:12])
    if max(layout.columns.values(), default=0) >= head.width or len(layout.header) > head.width:
        raise UserError(f"{table.name} has fewer columns than the {len(layout.header)} in --columns.")
    if table.delimited and len(layout.header) == 1:
        raise UserError(f"{table.name} reads as one column, {seen}. Name its --separator or --encoding.")
    if not layout.columns and table.header is None and not options.columns:
        raise UserError(
            f"{table.name}: no usual column name among {seen}. Pass --app-column, --time-column and --user-column "
            "or, if there is no header, name the columns in order: --columns user,time,app."
        )
    for role in USUAL_NAMES:
        given = getattr(options, f"{role}_column")
        if role not in layout.columns and (role in ("app", "time") or given not in (None, "none")):
            missing = f"column {given!r}" if given else f"{role} column"
            raise UserError(f"{table.name} has no {missing} among {seen}. Name it with --{role}-column.")
        if role in layout.columns and layout.header.count(name := layout.header[layout.columns[role]]) > 1:
            raise UserError(f"{table.name} has two columns called {name!r}. Rename one.")
