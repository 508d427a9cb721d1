"""What every dataset provides: its files, and the records in them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl


@dataclass(frozen=True)
class Records:
    """A dataset's rows in file order, with its static side data."""

    rows: pl.DataFrame
    """`user`, `app` (text, categorical or integer) and `time` (Int64 Unix seconds; a clock with no zone counts as UTC),
    with no nulls. Optionally `place` (typed like `app`; null if unknown) and `offset` (local less UTC, seconds)."""
    steps: list[tuple[str, int]]
    """The reader's own steps, each with the number of rows that it left. The first is what the files hold."""
    categories: dict[str, str] = field(default_factory=dict)
    """App name to category name."""
    poi: pl.DataFrame | None = None
    """`place`, then one column of counts for each kind of point of interest."""


class Dataset(ABC):
    """A source of records. Constructing one touches neither disk nor network."""

    name: str
    simulated: bool = False
    """Whether the records come from the simulator. Read after `read`, so a reader may learn it from the files."""
    note: str = ""
    """A caveat to show beside every figure from this data. Also read after `read`."""

    @abstractmethod
    def files(self) -> list[Path]:
        """Every file that `read` depends on, downloaded first if need be."""

    @abstractmethod
    def read(self, launches_only: bool) -> Records:
        """Parse the files. With `launches_only`, keep only the rows that stand for a launch."""

    def settings(self) -> dict[str, Any]:
        """Whatever decides the records besides the content of `files`, as JSON values."""
        return {}
