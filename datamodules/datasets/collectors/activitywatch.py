"""ActivityWatch: the JSON of all buckets, of one, or of a bucket's events; or a bucket as CSV. Times are UTC."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from datamodules.datasets.collectors.description import LAUNCH, OTHER, Collector
from datamodules.signals import SCREEN_ON

# The types of bucket that are read. Others hold browser tabs, editors, media and idle times.
WINDOWS, UNLOCKS = ("currentwindow", "app"), "os.lockscreen.unlocks"


def _buckets(export: Any) -> list[Any]:
    if isinstance(export, list):  # a query gives a list of events for each period
        export = {"events": [event for part in export for event in (part if isinstance(part, list) else [part])]}
    buckets = export.get("buckets", [export])
    buckets = [{"type": WINDOWS[0]} | bucket for bucket in (buckets.values() if isinstance(buckets, dict) else buckets)]
    return [bucket for bucket in buckets if bucket["type"] in (*WINDOWS, UNLOCKS)]


def _unpack(path: Path) -> pl.DataFrame | None:
    try:
        buckets = _buckets(json.loads(path.read_bytes()))
        several_hosts = len({bucket.get("hostname") for bucket in buckets if bucket["type"] in WINDOWS}) > 1
        rows = [
            {
                "timestamp": event["timestamp"],
                "duration": event.get("duration"),
                "app": UNLOCKS if bucket["type"] == UNLOCKS else event["data"].get("app"),
                "package": event["data"].get("package"),
                "hostname": bucket.get("hostname") if several_hosts else None,
            }
            for bucket in buckets
            for event in bucket["events"] or []
        ]
    except ValueError, LookupError, TypeError, AttributeError:
        return None
    columns = ["timestamp", "duration", "app", "package", "hostname"]
    return pl.DataFrame(rows, dict.fromkeys(columns, pl.String))


EVENTS = Collector(
    "ActivityWatch",
    header="timestamp duration dataapp|app dataapp|classname|title",
    opening=r'\A\s*\{\s*"buckets"|"type":\s*"currentwindow"|"data":\s*\{[^{}]*"app":',
    unpack=_unpack,
    columns={"app": "dataapp app", "package": "datapackage", "duration": "duration", "device": "hostname"},
    names={SCREEN_ON: UNLOCKS, OTHER: "unknown|"},  # those two where no window had the focus
    events={LAUNCH: "|".join(WINDOWS)},
    system_packages=("android",),  # some versions log the screen's turning on and off under it
    file_name="aw-buckets?-export.*",
)
