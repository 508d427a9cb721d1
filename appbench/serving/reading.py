"""Reading new records as the training log was read."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from datamodules.datasets.base import Dataset
from datamodules.datasets.own_log import OwnLog
from datamodules.datasets.own_log.times import offset_seconds
from datamodules.errors import UserError
from datamodules.event_log import EventLog
from datamodules.log_options import LogOptions
from datamodules.preparation import prepare, with_context
from datamodules.protocol import Protocol

_OF_ANY_FILE = ("ignore_apps", "only_apps", "keep_system_apps", "time_zone")
"""The options that say what the records mean. The others describe one file's layout."""


def read_like(stored: Mapping[str, Any], dataset: Dataset, protocol: Protocol) -> EventLog:
    """A user's own log gets the `stored` options, under any that it was given itself."""
    if not isinstance(dataset, OwnLog):
        return prepare(with_context(dataset, LogOptions(**stored)), protocol)

    def read(options: Mapping[str, Any]) -> EventLog:
        return prepare(OwnLog(dataset.source, LogOptions(**{**options, **dataset.options.stated})), protocol)

    general = {name: value for name, value in stored.items() if name in _OF_ANY_FILE}
    context = {"context": stored["context"]} if "context" in stored else {}
    no_context = {name: value for name, value in stored.items() if name not in context}
    # It may be laid out differently from the training log, or lack its context.
    *attempts, plainest = {str(each): each for each in (stored, general | context, no_context, general)}.values()
    for options in attempts:
        with suppress(UserError):
            return read(options)
    return read(plainest)


def seconds(time: datetime | float, options: LogOptions, offset: int = 0) -> tuple[int, int]:
    """Unix seconds, and the same on the user's clock. That is `offset` s ahead of UTC, unless a zone is known."""
    zone, usual = _zone(options.time_zone) if options.time_zone else None, timezone(timedelta(seconds=offset))
    if not isinstance(time, datetime):
        try:
            time = datetime.fromtimestamp(int(time), usual)
        except (OverflowError, OSError, TypeError, ValueError) as error:
            raise UserError(f"{time!r} is no time. Give a datetime, or Unix seconds.") from error
    time = time.replace(tzinfo=time.tzinfo or zone or usual)
    return int(time.timestamp()), int(time.astimezone(zone or time.tzinfo).replace(tzinfo=UTC).timestamp())


@cache
def _zone(name: str) -> tzinfo:
    offset = pl.select(offset_seconds(pl.lit(name))).item()
    return ZoneInfo(name) if offset is None else timezone(timedelta(seconds=offset))
