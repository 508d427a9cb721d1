"""`appbench preload`: count the cold starts that each of a board's models would save."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from appbench.api import SLOTS, replay_board
from appbench.cli.options import add_board_data_options, request_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the --out folder of `appbench bench`")
    add("--slots", default=SLOTS, metavar="N,N", help="how many apps stay in memory (default: 4,8)")
    add(
        "--models",
        metavar="A,B",
        help="the rows to replay (default: those not yet replayed); file.py:Class for your own",
    )
    add_board_data_options(parser)


def run(options: Namespace) -> int:
    from appbench.reports.preloading import print_preloading

    given = request_options(options)
    preloading, failed = replay_board(options.folder, options.slots, board=options.board, **given)
    print_preloading(preloading)
    print(f"\nWrote {options.folder / 'preload.csv'}. preload_curve.csv and leaderboard.html have every threshold.")
    if failed:
        print(f"appbench: {', '.join(failed)} failed; see above.", file=sys.stderr)
    return int(bool(failed))
