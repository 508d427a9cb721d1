"""`appbench report`: rebuild every format of a leaderboard from its run folders."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the --out folder of `appbench bench`")
    parser.add_argument("--board", metavar="ID", help="which of its boards (default: the one benchmarked last)")


def run(options: argparse.Namespace) -> None:
    from appbench.reports import print_leaderboard, tables, write_reports
    from appbench.results.board import Board
    from appbench.results.leaderboard import Leaderboard

    board = Board.open(options.folder.expanduser(), options.board)
    leaderboard = Leaderboard.of(board)
    write_reports(leaderboard)
    print_leaderboard(leaderboard)
    print(f"\nWrote {board.folder / 'leaderboard'}.{{csv,md,tex,html}}")
    for id in Board.ids(board.folder):
        if id != board.record.id:
            other = Board.open(board.folder, id).record
            print(tables.one_line(f"Also here: --board {id}  {tables.title(other.data)} ({other.part})"))
