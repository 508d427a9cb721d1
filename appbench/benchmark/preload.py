"""Which of a board's rows `preload` has yet to replay, and keeping what it finds. Only a replay imports torch."""

import re
from collections.abc import Callable
from typing import Any

from appbench.benchmark.data import DataSpec
from appbench.benchmark.imports import import_large
from appbench.benchmark.status import Status
from appbench.modeling.registry import registered
from appbench.reports import write_reports
from appbench.results.board import Board
from appbench.results.leaderboard import Leaderboard
from appbench.results.lock import exclusive
from appbench.results.preloading import BELADY, LRU, Preloading
from datamodules.errors import explain


def preload_board(
    board: Board, data: list[DataSpec], slots: list[int], models: Any, device: str, threads: int | None
) -> tuple[Preloading, list[str]]:
    """Replay the rows `models`, or else those that are not yet replayed with these slots. Also name those that fail."""
    say, failed = Status().say, []
    with exclusive(board.folder, say):
        board = Board.open(board.folder, board.record.id)
        earlier = Preloading.load(board)
        rows = {each.model: each for each in earlier.replayed} if earlier and earlier.slots == slots else {}
        wanted = _named_rows(board, models) if models else _rows_left(board, rows.keys() - {LRU, BELADY}, say)
        for label in wanted.keys() & {LRU, BELADY}:
            say(f"{label}: not replayed, as a reference policy has its name. Give the row another: --models NAME=MODEL")
            del wanted[label]
        if wanted or not rows:
            import_large("lightning")
            from appbench.benchmark.board_replay import BoardReplay
            from appbench.training.process import find_devices, run_settings

            with run_settings(threads):
                replay = BoardReplay(board, data, slots, find_devices(device)[0])
                rows |= {each.model: each for each in replay.references()}
                for number, (label, code) in enumerate(wanted.items(), 1):
                    Preloading(board, slots, list(rows.values())).save()  # for a command that is interrupted
                    say(f"[{number}/{len(wanted)}] {label}")
                    try:
                        rows[label] = replay.model(label, code)
                    except Exception as error:
                        rows.pop(label, None)
                        failed.append(label)
                        say(f"{label}: failed. {explain(error)}")
        preloading = Preloading(board, slots, list(rows.values()))
        preloading.save()
        write_reports(Leaderboard.of(board))
    return preloading, failed


def _named_rows(board: Board, models: Any) -> dict[str, Any]:
    """By label, the code that the user named for the row, if any."""
    import_large("lightning")
    from appbench.serving.trained import find_row

    if isinstance(models, str):
        models = [name.strip() for name in re.split(r",(?![^()]*\))", models) if name.strip()]  # labels hold commas
    given = [models] if isinstance(models, type) else models
    return {find_row(board, each): each if isinstance(each, type) or ".py:" in each else None for each in given}


def _rows_left(board: Board, replayed: set[str], say: Callable[[str], None]) -> dict[str, Any]:
    """A folder never decides which file is executed, so a user's own model is replayed only when it is named."""
    entries = board.record.entries
    done = {label: entry.identity.model for label, entry in entries.items() if entry.runs and label not in replayed}
    for label, name in done.items():
        if name not in registered():
            where = f"PATH/{name}" if ":" in name else f"FILE.py:{name}"
            say(f"{label}: not replayed. To run its code, name it: --models {where}")
    return dict.fromkeys(label for label, name in done.items() if name in registered())
