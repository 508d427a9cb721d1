"""`appbench publish`: send a results folder to Weights & Biases."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the --out folder of `appbench bench`")
    parser.add_argument("--project", metavar="NAME", help="default: WANDB_PROJECT, or appbench")
    parser.add_argument("--entity", metavar="NAME", help="the user or team; default: WANDB_ENTITY, or your account's")


def run(options: Namespace) -> None:
    from appbench.tracking.ledger import Destination
    from appbench.tracking.publishing import publish

    for line in publish(options.folder, Destination.of(options.project, options.entity)):
        print(line, flush=True)
