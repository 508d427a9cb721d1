"""Dates as people write them. All of a file's dates settle the order of day, month and year together."""

import re
from datetime import date

from datamodules.errors import UserError

ORDERS = ("dmy", "mdy", "ymd")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, None)}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_FILLERS = {"st", "nd", "rd", "th", "of", "at", "年", "月", "日"}


def read_dates(files: dict[int, list[str]], order: str | None, names: list[str]) -> dict[int, dict[str, date]]:
    """Each file's dates. Where several orders fit it, it takes the given one, or that of files of the same shape."""
    if order not in (None, *ORDERS):
        raise UserError(f"--date-order takes {', '.join(ORDERS)}, not {order!r}.")
    readings = {file: _readings(sorted(texts), order) for file, texts in files.items()}
    fitting = {file: _fitting(readings[file]) for file in files}
    if order and not any(order in orders for orders in fitting.values()):
        return {file: readings[file][order] for file in files}
    settled = [(_shape(files[file]), orders[0]) for file, orders in fitting.items() if len(orders) == 1]
    dates = {}
    for file, orders in sorted(fitting.items()):
        alike = [each for each in orders if (_shape(files[file]), each) in settled]
        best, *others = [order] if order in orders else alike or orders
        dates[file] = readings[file][best]
        for other in (other for other in others if readings[file][other] != dates[file]):
            text = next(text for text, day in dates[file].items() if readings[file][other].get(text) != day)
            raise UserError(
                f"{names[file]}: the order of day and month in dates such as {text!r} ({dates[file][text]:%d %B %Y}?) "
                f"is ambiguous. Pass --date-order {best} or --date-order {other}."
            )
    return dates


def _readings(texts: list[str], given: str | None) -> dict[str, dict[str, date]]:
    return {order: {text: day for text in texts if (day := _read(text, order, given))} for order in ORDERS}


def _fitting(readings: dict[str, dict[str, date]]) -> list[str]:
    """The orders that read the most dates, less those that take days for years: three or more, where others see one."""
    most = max(map(len, readings.values()))
    years = {order: len({day.year for day in days.values()}) for order, days in readings.items() if len(days) == most}
    return [order for order in years if years[order] < min(years.values()) + 2]


def _shape(texts: list[str]) -> tuple[set[str], bool]:
    """The separators and the length of the year, and whether a number lacks its leading zero."""
    return {re.sub(r"\b\d\d?\b|\d", "n", text) for text in texts}, any(re.search(r"\b\d\b", text) for text in texts)


def _read(text: str, order: str, given: str | None) -> date | None:
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _WEEKDAY.sub("", text.lower()))
    parts = [part for part in re.findall(r"\d+|[^\W\d_]+", text) if part not in _FILLERS]
    if len(parts) != 3:
        return None
    if len(parts[0]) == 4 and parts[0].isdecimal():
        order = "ymd"
    elif parts[0] in _MONTHS:
        order = "mdy"
    elif parts[1] in _MONTHS and not order == given == "ymd":
        order = "dmy"
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if len(year) not in (2, 4):
        return None
    try:
        return date(int(year) + (2000 if len(year) == 2 else 0), _MONTHS.get(month) or int(month), int(day))
    except ValueError, OverflowError:
        return None
