"""The leaderboard in a terminal or a pipe."""

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from appbench.modeling.ranks import GOAL
from appbench.reports import tables
from appbench.reports.tables import Cell, Column, Table, one_line
from appbench.results.leaderboard import Leaderboard

WIDTH = 80
_LEFT_TO_THE_FILES = ("size_mb", "onnx_latency_p50_ms", "batch_p50_ms", "batch_p95_ms", "inference_memory_mb")


def print_leaderboard(leaderboard: Leaderboard) -> None:
    say(tables.board_title(leaderboard), "bold")
    say(tables.scope(leaderboard))
    for caveat in leaderboard.caveats:
        say(caveat, "yellow")
    if leaderboard.rows:
        accuracy, costs = tables.accuracy(leaderboard, [GOAL]), tables.costs(leaderboard, _LEFT_TO_THE_FILES)
        for table in (accuracy, *tables.further_metrics(leaderboard), costs, *tables.published(leaderboard)):
            print_table(table)
    if notes := tables.notes(leaderboard):
        say("")
    for labels, note in notes:
        say(f"{labels}: {note}")


def print_table(table: Table) -> None:
    console = _console()
    console.print()
    say(table.title, "bold")
    console.print(_grid(table, console))
    say(table.caption, "dim")


def say(text: str, style: str = "") -> None:
    _console().print(Text(one_line(text), style), width=WIDTH)


def _console() -> Console:
    console = Console()
    console.size = max(console.width, WIDTH), console.height
    return console


def _grid(table: Table, console: Console) -> rich.table.Table:
    """Figures keep their full width; a name that is too long for the rest goes on over more lines."""
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
    for column in table.columns:
        if column.numeric:
            grid.add_column(Text(column.heading), justify="right", no_wrap=True)
        else:
            grid.add_column(Text(column.heading), overflow="fold")
    for cells in table.rows:
        grid.add_row(*map(_text, cells, table.columns, strict=True))
    if console.measure(grid, options=console.options.update_width(2 * console.width)).maximum > console.width:
        grid.padding = 0
    return grid


def _text(cell: Cell, column: Column) -> Text:
    spread = f"±{cell.spread}" if cell.spread else "\N{NO-BREAK SPACE}" * 5 * column.has_spread
    mark = cell.mark or ("\N{NO-BREAK SPACE}" if column.has_marks else "")
    return Text.assemble((one_line(cell.text), "bold" if cell.place == 1 else ""), mark, (spread, "dim"))
