"""A board in one small file, which is enough for every report of it.

It has the runs' records and each user's summed scores, and no weights, predictions, app names or user ids.
"""

import gzip
import json
import zlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from appbench.modeling.ranks import GOAL
from appbench.results.board import Board, BoardRecord
from appbench.results.leaderboard import Leaderboard, Row
from appbench.results.migrations import migrate_run
from appbench.results.preloading import Preloading
from appbench.results.run import Costs, RunRecord
from appbench.results.stored import FORMAT
from appbench.results.user_scores import UserScores
from datamodules.errors import UserError, without_paths
from datamodules.storage import atomic

FILE = "snapshot.json.gz"
SNAPSHOT_FORMAT = 1
"""Covers the file's layout and `UserScores`. The records inside have the results `FORMAT` that is stored with them."""


def is_snapshot(folder: Path) -> bool:
    return (folder / FILE).exists() and not Board.ids(folder)


def write_snapshot(leaderboard: Leaderboard, folder: Path) -> None:
    if Board.ids(folder):
        raise UserError(f"{folder} holds results. Give the snapshot a folder of its own.")
    record = leaderboard.board.record
    data = {name: value for name, value in record.data.items() if name != "origin"}  # hashes of the log and its place
    values = {
        "format": SNAPSHOT_FORMAT,
        "results_format": FORMAT,
        "board": asdict(replace(record, data=data, entries=record.entries | leaderboard.unfinished)),
        "rows": {row.label: _stored(row) for row in leaderboard.rows},
        "preloading": leaderboard.preloading and leaderboard.preloading.values(),
    }
    text = json.dumps(_plain(values), separators=(",", ":"))
    with atomic(folder / FILE) as scratch:
        scratch.write_bytes(gzip.compress(text.encode(), mtime=0))


def read_snapshot(folder: Path, id: str | None = None) -> Leaderboard:
    path = folder / FILE
    try:
        values = json.loads(gzip.decompress(path.read_bytes()))
        if values["format"] > SNAPSHOT_FORMAT or (version := values["results_format"]) > FORMAT:
            raise UserError(f"{path} has a newer format than this appbench reads. Upgrade appbench.")
        record = BoardRecord.parse(version, values["board"])
        rows = {label: _row(label, record, version, **stored) for label, stored in values["rows"].items()}
        board = Board(folder, record)
        preloading = Preloading.parse(board, values["preloading"]) if values.get("preloading") else None
    except (gzip.BadGzipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged. `appbench snapshot` makes it again from the results folder.") from error
    if id not in (None, record.id):
        raise UserError(f"{folder} has no board {id!r}. It is a snapshot of {record.id}.")
    return replace(Leaderboard.of(board, lambda _, label: rows[label]), preloading=preloading)


def _stored(row: Row) -> dict[str, Any]:
    runs = [replace(run, curve=[{GOAL: round(epoch[GOAL], 2)} for epoch in run.curve]) for run in row.records]
    return {
        "runs": [asdict(run) for run in runs],
        "trials": [asdict(replace(trial, curve=[])) for trial in row.trials],
        "costs": row.costs and asdict(row.costs),
        "scores": asdict(row.scores),
    }


def _row(label: str, board: BoardRecord, version: int, runs: Any, trials: Any, costs: Any, scores: Any) -> Row:
    runs, trials = ([RunRecord(**migrate_run(version, run)) for run in each] for each in (runs, trials))
    return Row(label, board.entries[label], runs, trials, costs and Costs(**costs), UserScores.parse(scores))


def _plain(value: Any) -> Any:
    """As JSON holds it, with no folder's name and no digit that only noise fills."""
    if isinstance(value, dict):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray):
        return value.tolist()  # exact, since a test counts ties between sums
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return float(f"{value:.8g}")
    return without_paths(value) if isinstance(value, str) else value
