"""The `appbench` command. Each subcommand is a module with `add_arguments` and `run`, which imports what is heavy."""

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from appbench.training.allocator import keep_freed_memory
from datamodules.errors import UserError

COMMANDS = {
    "bench": "train and score models, and print the leaderboard",
    "study": "run one of the papers' studies, or your own",
    "data": "show a dataset's counts after every cleaning step",
    "models": "list the models, or show one's card and settings",
    "report": "rebuild a leaderboard from its run folders, or make one site of several",
    "compare": "show the gap between two models, its confidence interval, and where each wins",
    "snapshot": "save a leaderboard in a small file that you can share, and that report and compare can read",
    "predictions": "write each target's top ten apps by name, for error analysis",
    "preload": "count the cold starts that each model would save, against LRU",
    "publish": "send results to Weights & Biases",
    "profile": "measure the latency and memory of a board's models again",
    "predict": "predict each user's next app",
    "export": "write a trained model as ONNX",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        arguments = sys.argv[1:]
        gc.freeze()  # the process is the command's own; see `import_large`
    parser = _Parser(prog="appbench", description="The benchmark suite for next-app prediction.")
    parser.add_argument("--version", action="version", version=version("appbench"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in arguments[:1]:
            command = import_module(f"appbench.cli.{name}")
            command.add_arguments(subparser)
    options = parser.parse_args(arguments)
    warnings.showwarning = lambda message, *_: print(f"appbench: {message}", file=sys.stderr)
    keep_freed_memory()
    try:
        status = command.run(options) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # such as `head`, which has read all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (UserError, OSError) as error:
        print(f"appbench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("appbench: interrupted. The same command goes on from what was finished.", file=sys.stderr)
        return 130
