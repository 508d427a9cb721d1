"""`appbench bench`: train and score models, and print the leaderboard."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from appbench.api import run_benchmark
from appbench.benchmark.imports import import_large
from appbench.benchmark.request import MODELS, RUNNING, Request
from appbench.cli.options import add_data_options, add_request_options, request_options

if TYPE_CHECKING:
    from appbench.benchmark.execution import Benchmark


def add_arguments(parser: ArgumentParser) -> None:
    add = add_request_options(parser, MODELS).add_argument
    add(
        "--set", action="append", default=[], metavar="[MODEL.]KEY=VALUE", help="fix a setting, or give a range to tune"
    )
    add("--settings", type=Path, metavar="FILE", help="read settings from TOML, such as an earlier tuned.toml")
    add_request_options(parser, RUNNING)
    add_data_options(parser)


def given_options(options: Namespace) -> dict[str, Any]:
    from appbench.benchmark.settings import read_settings

    settings = read_settings(options.settings, options.set)
    return request_options(options) | ({"settings": settings} if settings else {})


def run(options: Namespace) -> int:
    import_large("appbench.benchmark.execution")
    from appbench.reports import print_leaderboard

    benchmark = run_benchmark(Request(**given_options(options)))
    print_leaderboard(benchmark.leaderboard)
    print(f"Open {benchmark.board.folder / 'leaderboard.html'} for intervals, costs and breakdowns.")
    return conclude(benchmark)


def conclude(benchmark: Benchmark) -> int:
    """Say where the W&B runs are and what failed, and return the exit status."""
    if benchmark.tracker.status:
        print(benchmark.tracker.status)
    if benchmark.failed:
        print(f"appbench: {', '.join(benchmark.failed)} failed; the board says why.", file=sys.stderr)
    return int(bool(benchmark.failed))
