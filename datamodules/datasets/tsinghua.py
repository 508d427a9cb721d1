"""The Tsinghua App Usage trace (Yu et al., IMWUT 2018): a week of network requests, with base stations."""

import re
from functools import partial
from pathlib import Path

import polars as pl

from datamodules.archives import locate, unpack_one
from datamodules.datasets.base import Dataset, Records
from datamodules.datasets.delimited import first_steps, parse, provenance, seconds
from datamodules.download import fetch
from datamodules.errors import UserError
from datamodules.published import TSINGHUA_ROWS

TRACE, APPS, CATEGORIES, POI = "App_usage_trace", "App2Category", "Categorys|Categories", "base_poi"
# The published name of each file, and a line that it must hold.
_FILES = {
    TRACE: ("App_usage_trace.rar", rb"\d+ \d{14} "),
    APPS: ("App2Category.rar", rb"\d+\t\d+"),
    CATEGORIES: ("Categorys.rar", rb"\d+\t\D"),
    POI: ("base_poi.rar", rb"\d+(\t\d+){2}"),
}
_SCHEMA = pl.Schema(
    {"user": pl.UInt16(), "time": pl.UInt64(), "place": pl.Int32(), "app": pl.UInt16(), "unused": pl.Float32()}
)


class Tsinghua(Dataset):
    """`path` is a folder of the four files, or the trace with the others beside it. By default they are downloaded."""

    name = "tsinghua"
    url = "https://fi.ee.tsinghua.edu.cn/appusage/"

    def __init__(self, path: Path | None = None) -> None:
        self.path = path

    def files(self) -> list[Path]:
        return [self._file(stem) for stem in _FILES]

    def read(self, launches_only: bool) -> Records:
        trace, apps, categories, poi = self.files()
        content = unpack_one(trace, TRACE)
        expected = "`user YYYYMMDDHHMMSS station app bytes`"
        time = pl.col("time").map_batches(_seconds, pl.Int64, is_elementwise=True)
        rows, bad = parse(content, trace, expected, _SCHEMA, " ", header=False, time=time)
        self.simulated, self.note = provenance(content, rows.height + bad, TSINGHUA_ROWS)
        steps = first_steps("rows in the trace", rows, bad)
        (app_categories, bad_apps), (places, bad_places) = _categories(apps, categories), _poi(poi)
        if bad_apps or bad_places:
            steps.append((f"drop {bad_apps + bad_places:,} malformed rows of the side files", rows.height))
        if launches_only:
            rows = _first_each_minute(rows)
            steps.append(("keep the first per user, minute and app", rows.height))
        return Records(rows, steps, app_categories, places)

    def _file(self, stem: str) -> Path:
        name = _FILES[stem][0]
        if self.path is None:
            return fetch(self.url + name, self.name, partial(_holds, stem))
        path = Path(self.path)
        if path.is_file() and stem != TRACE:
            path = path.parent
        return locate(path, stem, f"Put {name} there, packed or not, from {self.url}{name}")


def read_poi(path: Path) -> pl.DataFrame:
    """Each station's counts of points of interest."""
    return _poi(path)[0]


def _seconds(stamp: pl.Series) -> pl.Series:
    """YYYYMMDDHHMMSS as Unix seconds, or null. A date is parsed once for each run of rows that share it."""
    date = stamp // 10**6
    dates = date.rle().struct.field("value").cast(pl.String).to_frame("time")
    midnight = dates.select(seconds("%Y%m%d")).to_series().gather(date.rle_id())
    clock = (stamp - date * 10**6).cast(pl.UInt32)
    hour, minute, second = clock // 10_000, clock // 100 % 100, clock % 100
    is_valid = (hour < 24) & (minute < 60) & (second <= 60)  # 60 is a leap second
    return (midnight + (hour * 3600 + minute * 60 + second)).set(~is_valid, None)


def _categories(apps: Path, categories: Path) -> tuple[dict[str, str], int]:
    """App id to category name, and the number of bad rows."""
    # The list of names has stray lines with no id, quotes and LaTeX escapes.
    lines = re.findall(r"(?m)^(\d+)\t(.*)", unpack_one(categories, CATEGORIES).decode("utf-8-sig", "replace"))
    if not lines:
        raise UserError(f"{categories} lists no categories: expected an id, a tab and a name. Get a fresh copy.")
    names = {int(number): name.strip("' \r").replace("\\_", "_") for number, name in lines}
    table, bad = parse(
        unpack_one(apps, APPS),
        apps,
        f"an app id, a tab and a category id that {categories.name} lists",
        pl.Schema({"app": pl.UInt16(), "category": pl.Int64()}),
        "\t",
        header=False,
        category=pl.col("category").replace_strict(names, default=None),
    )
    return {str(app): category for app, category in table.iter_rows()}, bad


def _poi(path: Path) -> tuple[pl.DataFrame, int]:
    content = unpack_one(path, POI)
    first, *kinds = content.partition(b"\n")[0].decode("utf-8-sig", "replace").strip().split("\t")
    if first.lower() != "baseid" or not kinds:
        raise UserError(f"{path}, line 1: expected BaseID and the kinds of place, between tabs. Get a fresh copy.")
    schema = pl.Schema(dict.fromkeys(["place", *kinds], pl.Int32()))
    return parse(content, path, f"a station id and {len(kinds)} counts, between tabs", schema, "\t", header=True)


def _holds(stem: str, file: Path) -> bool:
    return re.search(rb"(?m)^" + _FILES[stem][1], unpack_one(file, stem)) is not None


def _first_each_minute(rows: pl.DataFrame) -> pl.DataFrame:
    user, time, app = pl.col("user"), pl.col("time"), pl.col("app")
    if rows.select(((user < user.shift()) | (user == user.shift()) & (time < time.shift())).any()).item():
        rows = rows.sort("user", "time", maintain_order=True)
    key = (user.cast(pl.Int64) * 2**31 + time // 60) * 2**16 + app  # one integer hashes faster than three
    return rows.lazy().filter(key.is_first_distinct()).collect()
