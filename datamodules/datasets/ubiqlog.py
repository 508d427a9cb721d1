"""UbiqLog (Rawassizadeh et al., UCI dataset 369): phone sensor logs, from which launches are derived."""

import re
from pathlib import Path

import polars as pl

from datamodules.archives import unpack
from datamodules.datasets.base import Dataset, Records
from datamodules.download import fetch
from datamodules.errors import UserError

FULL_COPY_FILES = 1_920  # the download has about 2,018 logs; this leaves room for odd names
MIN_SHARE = 0.1
HOME_SCREEN = r"(?i)launcher|\.home$"
_LOG = r"(?:^|/)(\d+)_[A-Za-z]/log_[^/]*\.txt$"
# A whole Application line. U+FFFD stands for bytes that were not UTF-8.
_TEXT = r'[^"\n\ufffd]'
_APP_LINE = re.compile(
    rf'"Application": ?\{{"ProcessName": ?"({_TEXT}+)", ?"Start": ?"({_TEXT}*)", ?"End": ?"{_TEXT}*"\}}\}}'
)
_DIGITS = {chr(zero + digit): str(digit) for zero in (0x6F0, 0x660) for digit in range(10)}  # Persian, Arabic


class UbiqLog(Dataset):
    """`path` is the zip, or a folder holding it or its unpacked content. By default it is downloaded."""

    name = "ubiqlog"
    url = "https://archive.ics.uci.edu/static/public/369/ubiqlog+smartphone+lifelogging.zip"

    def __init__(self, path: Path | None = None) -> None:
        self.path = path

    def files(self) -> list[Path]:
        if self.path is None:
            return [fetch(self.url, self.name, lambda file: sum(1 for _ in unpack(file, _LOG)))]
        path = Path(self.path)
        if path.is_file():
            return [path]
        if not path.is_dir():
            raise UserError(f"{path} does not exist. Get UbiqLog from {self.url}")
        zips = sorted(file for file in path.glob("*.zip") if file.is_file())
        named = [file for file in zips if "ubiqlog" in file.name.lower()]
        logs = sorted(file for file in path.rglob("log_*.txt") if re.search(_LOG, file.absolute().as_posix()))
        # An archive beats its unpacked copy, and the published zip holds the same logs as the zip inside it.
        if found := named[:1] or logs or zips:
            return found
        raise UserError(f"{path} holds neither UbiqLog's zip nor its <user>_<letter>/log_*.txt files. Get {self.url}")

    def settings(self) -> dict[str, list[str]]:
        """Unpacked, a log's user is its folder's name, which the content does not tell."""
        return {"folders": [file.parent.name for file in self.files() if file.suffix == ".txt"]}

    def read(self, launches_only: bool) -> Records:
        """Every record is a derived launch, so `launches_only` changes nothing."""
        files, tables, lines, app_lines = self.files(), [], 0, 0
        for name, content in (log for file in files for log in unpack(file, _LOG)):
            text = content.decode(errors="replace")
            lines += text.count("\n") + (text[-1:] not in "\n")
            app_lines += text.count('"Application":')
            table = pl.DataFrame(_APP_LINE.findall(text), {"process": pl.String, "start": pl.String}, orient="row")
            tables.append(table.with_columns(user=pl.lit(int(re.findall(_LOG, name)[0]), pl.Int32)))
        if not any(table.height for table in tables):
            raise UserError(
                f"{self.path or files[0]} has no Application lines in <user>_<letter>/log_*.txt files. Get {self.url}"
            )
        rows, steps = _derive_launches(pl.concat(tables, rechunk=True))
        self.note = ""
        if lines == app_lines or len(tables) < FULL_COPY_FILES:
            held = f"{len(tables):,} log files" + (", Application lines only" if lines == app_lines else "")
            self.note = f"A partial copy of UbiqLog ({held}): the full download gives other counts."
        return Records(rows, [("lines in the logs", lines), ("keep Application lines", app_lines), *steps])


def _derive_launches(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[tuple[str, int]]]:
    """The logger polled running processes. Services start in crowds, while an opened app has its second to itself."""
    steps = []

    def count(step: str, left: pl.DataFrame) -> pl.DataFrame:
        steps.append((step, left.height))
        return left

    rows = count("drop lines cut short or not UTF-8", rows).select(
        "user",
        time=pl.col("start").str.replace_many(_DIGITS).str.to_datetime("%m-%d-%Y %H:%M:%S", strict=False, cache=False),
        app=pl.col("process").str.splitn(":", 2).struct[0].cast(pl.Categorical),
    )
    rows = count("keep start times in 2013 to 2015", rows.filter(pl.col("time").dt.year().is_between(2013, 2015)))
    rows = count("drop duplicates", rows.unique())
    rows = rows.with_columns(alone=pl.len().over("user", "time") == 1)
    rows = rows.with_columns(pl.col("app").cast(pl.String), share=pl.mean("alone").over("user", "app"))
    rows = count("drop background services", rows.filter(pl.col("share") >= MIN_SHARE))
    rows = count("drop home screens", rows.filter(~pl.col("app").str.contains(HOME_SCREEN)))
    rows = rows.sort("user", "time", -pl.col("share"), "app")
    rows = count("keep one app per user and second", rows.unique(["user", "time"], keep="first", maintain_order=True))
    return rows.select("user", pl.col("time").dt.epoch("s"), "app"), steps
