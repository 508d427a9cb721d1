"""`appbench profile`: measure a board's models again, on this machine."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from appbench.benchmark.imports import import_large
from appbench.benchmark.request import Request
from appbench.cli.options import add_board_data_options, request_options


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the --out folder of `bench`")
    parser.add_argument(
        "--models", metavar="A,B", help="the rows to measure (default: all); file.py:Class for your own"
    )
    add_board_data_options(parser)


def run(options: Namespace) -> None:
    from appbench.benchmark.board_data import board_data
    from appbench.reports import print_leaderboard
    from appbench.results.board import Board

    running, board = Request(device=options.device, threads=options.threads), Board.open(options.folder, options.board)
    given = {
        key: value for key, value in request_options(options).items() if key not in ("models", "device", "threads")
    }
    data = board_data(board, given)  # before torch loads, so that a mistake in it is reported at once
    import_large("lightning")
    from appbench.benchmark.profile import profile_board

    models = options.models.split(",") if options.models else None
    print_leaderboard(profile_board(board, data[0], models, running.device, running.threads))
