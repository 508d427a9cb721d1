"""Dates as people write them. All of a log's dates settle the order of day, month and year together."""

import re
from datetime import date

from datamodules.errors import UserError

ORDERS = ("dmy", "mdy", "ymd")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, None)}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_FILLERS = {"st", "nd", "rd", "th", "of", "at", "年", "月", "日"}


def read_dates(texts: list[str], order: str | None) -> dict[str, date]:
    """The date of each text that has one, in the given order or else in the order that fits the most texts."""
    if order not in (None, *ORDERS):
        raise UserError(f"--date-order takes {', '.join(ORDERS)}, not {order!r}.")
    readings = {
        candidate: {text: day for text in sorted(texts) if (day := _read(text, candidate, chosen=bool(order)))}
        for candidate in ([order] if order else ORDERS)
    }
    best, *others = sorted(readings, key=lambda candidate: -len(readings[candidate]))
    for other in others:
        if len(readings[other]) == len(readings[best]) and readings[other] != readings[best]:
            text = next(text for text, day in readings[best].items() if readings[other].get(text) != day)
            raise UserError(
                f"The order of day and month in dates such as {text!r} ({readings[best][text]:%d %B %Y}?) is "
                f"ambiguous. Pass --date-order {best} or --date-order {other}."
            )
    return readings[best]


def _read(text: str, order: str, chosen: bool) -> date | None:
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _WEEKDAY.sub("", text.lower()))
    parts = [part for part in re.findall(r"\d+|[^\W\d_]+", text) if part not in _FILLERS]
    if len(parts) != 3:
        return None
    if len(parts[0]) == 4 and parts[0].isdecimal():
        order = "ymd"
    elif parts[0] in _MONTHS:
        order = "mdy"
    elif parts[1] in _MONTHS and not (chosen and order == "ymd"):
        order = "dmy"
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if len(year) not in (2, 4):
        return None
    try:
        return date(int(year) + (2000 if len(year) == 2 else 0), _MONTHS.get(month) or int(month), int(day))
    except (ValueError, OverflowError):
        return None
