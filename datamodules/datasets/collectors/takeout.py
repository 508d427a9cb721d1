"""Google Takeout: `My Activity/Android/MyActivity.json`, newest first. Times are UTC.

Titles such as "Used Maps" follow the account's language, so they are not relied on. Other products' files have the
same form, and hold searches, videos and pages.
"""

import json
from pathlib import Path
from typing import Any

import polars as pl

from datamodules.datasets.collectors.description import LAUNCH, Collector, plain

_STORE = "play.google.com/store/apps/details?id="


def _is_launch(entry: Any) -> bool:
    """A launch links to the app's page in the store or, for an app that has none, names the app in its title."""
    if "android" not in map(plain, entry["products"]):
        return False
    if "titleUrl" in entry:
        return _STORE in entry["titleUrl"]
    return "title" not in entry or entry["header"] in entry["title"]


def _row(entry: Any) -> tuple[str | None, ...]:
    if not _is_launch(entry):
        return entry.get("time"), None, None, "other"
    app = entry["header"] if entry["header"] != "Android" else None  # that is the product, so the package must tell
    return entry.get("time"), app, entry.get("titleUrl"), "Android" if app or "titleUrl" in entry else "other"


def _unpack(path: Path) -> pl.DataFrame | None:
    try:
        rows = [_row(entry) for entry in json.loads(path.read_bytes())]
    except ValueError, LookupError, TypeError, AttributeError:
        return None
    table = pl.DataFrame(rows, dict.fromkeys(["time", "header", "titleUrl", "products"], pl.String), orient="row")
    return table if "Android" in table["products"] else table.clear()


MY_ACTIVITY = Collector(
    "Google Takeout",
    header="header title time",
    opening=r'(?s)\A(?=\s*\[)(?=.*"header":)(?=.*"products":)',
    unpack=_unpack,
    columns={"app": "header", "package": "titleurl", "event": "products products0"},
    convert={"package": lambda url: url.str.extract(r"/details\?id=([\w.]+)")},
    events={LAUNCH: "android"},
    file_name="My ?Activity.*",
)
