"""`appbench compare`: the paired gap between two rows of a board."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from appbench.api import open_leaderboard


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the --out folder of `appbench bench`, or a snapshot")
    parser.add_argument("a", metavar="A", help="a row of the board")
    parser.add_argument("b", metavar="B", help="another row; each gap is A minus B")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--board", metavar="ID", help="which of the folder's boards (default: the latest)")


def run(options: Namespace) -> None:
    from appbench.reports import tables, words
    from appbench.reports.terminal import print_table, say
    from appbench.results.comparison import compare_rows

    leaderboard = open_leaderboard(options.folder, options.board)
    a, b = leaderboard.row(options.a), leaderboard.row(options.b)
    (comparison,) = compare_rows(a, [b])
    if options.json:
        print(json.dumps(asdict(comparison) | {"caveats": leaderboard.caveats}, indent=1))
        return
    say(tables.board_title(leaderboard), "bold")
    say(tables.scope(leaderboard))
    for caveat in leaderboard.caveats:
        say(caveat, "yellow")
    say("")
    for sentence in words.comparison(comparison):
        say(sentence)
    print_table(tables.pair(leaderboard, a, b))
