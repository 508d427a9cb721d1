"""A user's own log."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from datamodules.datasets.base import Dataset, Records
from datamodules.log_options import LogOptions


class OwnLog(Dataset):
    def __init__(self, source: str | Path, options: LogOptions = LogOptions()) -> None:  # noqa: B008
        self.source, self.options, self.name = Path(source), options, Path(source).stem

    def files(self) -> list[Path]:
        return [self.source]

    def settings(self) -> dict[str, Any]:
        return asdict(self.options)

    def read(self, launches_only: bool) -> Records:
        rows = pl.read_csv(self.source, infer_schema=False).select(
            pl.col("user", "app").cast(pl.Categorical), time=pl.col("timestamp").str.to_datetime().dt.epoch("s")
        )
        return Records(rows, [("rows in the log", rows.height)])
