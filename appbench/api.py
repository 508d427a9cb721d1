"""The main job, for notebooks and scripts."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from appbench.benchmark.request import Request
from datamodules.errors import UserError

if TYPE_CHECKING:
    import polars as pl

    from appbench.benchmark.execution import Benchmark
    from appbench.reports.summary import Summary
    from appbench.results.comparison import Comparison
    from appbench.results.leaderboard import Leaderboard
    from appbench.results.preloading import Preloading

Folders = Iterable[str | Path] | str | Path
SLOTS = (4, 8)


def _taking_fields_of[**Options, Result](
    record: Callable[Options, Request],
) -> Callable[[Callable[[Request], Result]], Callable[Options, Result]]:
    """Gives a function of a request the request's own signature, for editors, type checkers and `help`."""

    def decorate(function: Callable[[Request], Result]) -> Callable[Options, Result]:
        @wraps(function)
        def call(*arguments: Options.args, **options: Options.kwargs) -> Result:
            return function(
                Request.of(dict(zip((each.name for each in fields(Request)), arguments, strict=False)) | options)
            )

        returns = inspect.signature(function).return_annotation
        vars(call)["__signature__"] = inspect.signature(record).replace(return_annotation=returns)
        return call

    return decorate


@_taking_fields_of(Request)
def bench(request: Request) -> "pl.DataFrame":
    """Do what `appbench bench` does, and return the leaderboard. The options are the fields of `Request`."""
    return run_benchmark(request).leaderboard.table()


def run_benchmark(request: Request) -> "Benchmark":
    from appbench.benchmark.data import read_sources

    sources = read_sources(request)  # before torch loads, so that a mistake in the data is reported at once
    from appbench.benchmark.execution import execute
    from appbench.benchmark.planning import plan

    return execute(plan(request, *sources))


def report(folder: str | Path, metrics: Any = (), board: str | None = None) -> "pl.DataFrame":
    """Do what `appbench report` does: add any `metrics` to a folder's leaderboard with no training, and return it."""
    return rebuild_reports(Path(folder), metrics, board).table()


def rebuild_reports(folder: Path, metrics: Any = (), id: str | None = None) -> "Leaderboard":
    from appbench.reports import write_reports

    write_reports(leaderboard := open_leaderboard(folder, id, metrics))
    return leaderboard


def open_leaderboard(folder: str | Path, id: str | None = None, metrics: Any = ()) -> "Leaderboard":
    """That of a results folder, to which any `metrics` are added, or of a snapshot."""
    from appbench.modeling.metrics import find_metrics
    from appbench.results.board import Board
    from appbench.results.further_metrics import add_metrics
    from appbench.results.leaderboard import Leaderboard
    from appbench.results.lock import exclusive
    from appbench.results.snapshot import is_snapshot, read_snapshot

    folder, found = Path(folder).expanduser(), find_metrics(metrics)
    if is_snapshot(folder):
        if found:
            raise UserError(f"{folder} is a snapshot, with no predictions. Add the metrics to its results folder.")
        return read_snapshot(folder, id)
    board = Board.open(folder, id)
    if found:
        with exclusive(board.folder, print):
            board = Board.open(board.folder, board.record.id)
            add_metrics(board, found)
            board.save(as_latest=False)
    return Leaderboard.of(board)


def site(folders: Folders, out: str | Path, metrics: Any = (), board: str | None = None) -> "pl.DataFrame":
    """Do what `appbench report DIR DIR ... --out SITE` does, and return the table of models by boards."""
    from appbench.reports.site import write_site

    write_site(summary := open_summary(folders, board, metrics), Path(out).expanduser())
    return summary.table()


def open_summary(folders: Folders, id: str | None = None, metrics: Any = ()) -> "Summary":
    """Of a board of each folder, or of every board where `id` is `all`."""
    from appbench.reports.summary import Summary
    from appbench.results.board import Board

    def ids(path: Path) -> list[str | None]:
        return [id] if id != "all" else [*Board.ids(path)] or [None]  # a snapshot lists none

    given = [folders] if isinstance(folders, str | Path) else folders
    paths = {Path(folder).expanduser().resolve(): Path(folder).expanduser() for folder in given}.values()
    if not paths:
        raise UserError("A site needs at least one results folder.")
    return Summary.of([open_leaderboard(path, each, metrics) for path in paths for each in ids(path)])


def compare(folder: str | Path, a: str, b: str, board: str | None = None) -> "Comparison":
    """Do what `appbench compare` does: the gap between two rows, `a` less `b`, and how sure it is."""
    from appbench.results.comparison import compare_rows

    leaderboard = open_leaderboard(folder, board)
    return compare_rows(leaderboard.row(a), [leaderboard.row(b)])[0]


def snapshot(folder: str | Path, out: str | Path, board: str | None = None) -> None:
    """Do what `appbench snapshot` does: keep a board in a small folder that holds nothing of any one event."""
    from appbench.benchmark.experiment import copy_experiment
    from appbench.results.snapshot import write_snapshot

    leaderboard, out = open_leaderboard(folder, board), Path(out).expanduser()
    write_snapshot(leaderboard, out)
    copy_experiment(leaderboard.board, out)


def predictions(folder: str | Path, model: str, seed: int = 0, board: str | None = None) -> "pl.DataFrame":
    """Do what `appbench predictions` does: a row for each of a model's targets, with its top ten apps by name."""
    from appbench.results.board import Board
    from appbench.results.named_predictions import named_predictions

    return named_predictions(Board.open(Path(folder).expanduser(), board), model, seed)


def preload(
    folder: str | Path, slots: Any = SLOTS, models: Any = None, board: str | None = None, **options: Any
) -> "pl.DataFrame":
    """Do what `appbench preload` does, and return cold starts and loads for each model, policy and number of slots.

    `options` are `device`, `threads` and the data options of `bench`, which default to the board's own.
    """
    return replay_board(folder, slots, models, board, **options)[0].table()


def replay_board(
    folder: str | Path, slots: Any, models: Any = None, board: str | None = None, **options: Any
) -> "tuple[Preloading, list[str]]":
    """With the labels of the rows that failed."""
    from appbench.benchmark.board_data import board_data
    from appbench.benchmark.preload import preload_board
    from appbench.results.board import Board
    from appbench.results.preloading import parse_slots

    running = Request.of({name: options.pop(name) for name in ("device", "threads") if name in options})
    sizes, found = parse_slots(slots), Board.open(Path(folder).expanduser(), board)
    return preload_board(found, board_data(found, options), sizes, models, running.device, running.threads)
