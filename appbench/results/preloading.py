"""What `appbench preload` found for a board: cold starts and loads under each policy."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from appbench.results.board import Board
from appbench.results.statistics import MIN_USERS, Floats, SignFlips
from appbench.results.stored import Damaged, read_record, write_record
from datamodules.errors import UserError
from datamodules.event_log import Ints

EVICT, PRELOAD = "evict", "preload"
LRU, BELADY = "lru", "belady"
MOST_SLOTS = 64
Figures = dict[str, Any]

_WITH_INTERVALS = ("cold_starts", "loads", "saved")
COLUMNS: dict[str, type] = {
    "model": str,
    "policy": str,
    "slots": int,
    **dict.fromkeys(["cold_starts", "loads", "threshold", "saved", "saved_share"], float),
    **{f"{name}_{end}": float for name in _WITH_INTERVALS for end in ("low", "high")},
    "note": str,
    "simulated": bool,
    "board": str,
}
CURVE_COLUMNS: dict[str, type] = {
    "model": str,
    "slots": int,
    **dict.fromkeys(["threshold", "cold_starts", "loads", "val_cold_starts", "val_loads"], float),
    "simulated": bool,
}


@dataclass(frozen=True)
class Replayed:
    """The figures of one model, or of LRU or Belady's rule."""

    model: str
    policies: list[Figures]
    """For each number of slots and each policy, some of `COLUMNS`."""
    curve: list[Figures] = field(default_factory=list)
    """For each number of slots and each threshold, some of `CURVE_COLUMNS`."""
    runs: list[list[str]] = field(default_factory=list)
    """Those of the board's row when it was replayed. LRU and Belady's rule have none."""


@dataclass(frozen=True)
class Preloading:
    """`boards/<id>/preload.json`. It holds no event, user id or app name."""

    board: Board
    slots: list[int]
    replayed: list[Replayed]

    @staticmethod
    def path(board: Board) -> Path:
        return board.folder / "boards" / board.record.id / "preload.json"

    @classmethod
    def load(cls, board: Board) -> Self | None:
        """None if the board has not been replayed."""
        try:
            return cls.parse(board, read_record(cls.path(board))[1])
        except Damaged, KeyError, TypeError:
            return None

    @classmethod
    def parse(cls, board: Board, values: dict[str, Any]) -> Self:
        """Without the rows that were trained again since."""
        runs = {label: entry.runs for label, entry in board.record.entries.items()}
        replayed = [Replayed(**each) for each in values["replayed"]]
        current = [each for each in replayed if not each.runs or each.runs == runs.get(each.model)]
        return cls(board, values["slots"], current)

    def values(self) -> dict[str, Any]:
        return {"slots": self.slots, "replayed": [vars(each) for each in self.replayed]}

    def save(self) -> None:
        write_record(self.path(self.board), self.values())

    def renamed(self, board: Board, labels: dict[str, str]) -> Self:
        replayed = [replace(each, model=labels.get(each.model, each.model)) for each in self.replayed]
        return replace(self, board=board, replayed=replayed)

    def table(self) -> pl.DataFrame:
        """A row for each model, policy and number of slots, with the fewest cold starts first."""
        rows = (row | {"model": each.model} for each in self.replayed for row in each.policies)
        return self._frame(rows, COLUMNS).sort("slots", "cold_starts", "loads", maintain_order=True)

    def curve(self) -> pl.DataFrame:
        """A row for each model that can preload, each number of slots and each threshold."""
        return self._frame((row | {"model": each.model} for each in self.replayed for row in each.curve), CURVE_COLUMNS)

    def _frame(self, rows: Iterable[Figures], columns: dict[str, type]) -> pl.DataFrame:
        shared = {"simulated": self.board.record.data["simulated"], "board": self.board.record.id}
        return pl.DataFrame([shared | row for row in rows], schema=columns)

    @property
    def caveats(self) -> list[str]:
        """What must be read before any figure."""
        record = self.board.record
        protocol = record.data["protocol_options"]
        caveats = [
            record.data["simulated"] and "Simulated data: these figures say nothing about real people.",
            record.part == "val" and "Validation board: these launches also chose the thresholds.",
            protocol.get("query_at_target")
            and "Preloading is decided at the previous launch, so the models were asked then, and not with the query "
            "that they were trained on. A board with --protocol launch suits them better.",
            protocol["within_session"]
            and "This protocol scores only parts of sessions, and the slots are warmed again before each. "
            "--protocol launch replays what a phone faces.",
        ]
        return [caveat for caveat in caveats if caveat]


def parse_slots(slots: Any) -> list[int]:
    """From a number, several, or text such as `4,8`."""
    items = slots.split(",") if isinstance(slots, str) else slots if isinstance(slots, Iterable) else [slots]
    sizes = [int(text) if text.isdecimal() else 0 for text in (str(item).strip() for item in items)]
    if not sizes or min(sizes) < 2 or max(sizes) > MOST_SLOTS:
        raise UserError(
            f"--slots takes whole numbers from 2 to {MOST_SLOTS}, as in 4,8. The app in use holds one slot."
        )
    return sorted(set(sizes))


def policy_figures(counts: Floats | Ints, lru: Ints, launches: Ints) -> Figures:
    """Rates per 100 launches, from each user's [users, 2] cold starts and loads, LRU's cold starts, and launches."""
    sums = 100 * np.column_stack([counts, lru - counts[:, 0]]).astype(float)[launches > 0]
    figures = dict(zip(_WITH_INTERVALS, (sums.sum(0) / launches.sum()).tolist(), strict=True))
    if lru.any():
        figures["saved_share"] = float(sums[:, -1].sum() / lru.sum())
    if len(sums) >= MIN_USERS:
        bounds = SignFlips(launches[launches > 0]).intervals(sums).T.tolist()
        for name, (low, high) in zip(_WITH_INTERVALS, bounds, strict=True):
            figures |= {f"{name}_low": low, f"{name}_high": high}
    return figures
