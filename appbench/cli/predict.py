import json
import sys
from argparse import ArgumentParser, Namespace
from datetime import datetime

from appbench.benchmark.imports import import_large
from appbench.cli.options import add_log_options, add_run_options, log_options
from datamodules.errors import UserError
from datamodules.preparation import open_dataset


def add_arguments(parser: ArgumentParser) -> None:
    add_run_options(parser)
    parser.add_argument("--data", metavar="PATH", help="each user's recent records")
    parser.add_argument("--dataset", metavar="NAME", help="read a named dataset, from --data if that is given")
    parser.add_argument("--at", metavar="TIME", help="the time of the query, as 2026-05-04T08:30 or Unix seconds")
    parser.add_argument("--top", type=int, default=5, metavar="K", help="apps for each user (default: 5)")
    parser.add_argument("--json", action="store_true", help="print one JSON object, by user")
    add_log_options(parser)


def run(options: Namespace) -> None:
    if not options.data and not options.dataset:
        raise UserError("Give the records to predict from: --data recent.csv.")
    at = None if options.at is None else _time(options.at)
    dataset = open_dataset(options.dataset, options.data, log_options(options))
    import_large("lightning")
    from appbench.serving.predictor import Predictor

    predictor = Predictor.load(options.run, options.model)
    answers = predictor.top_after(dataset, options.top, at)
    print(f"{predictor.trained.name}, trained on {predictor.trained.dataset}", file=sys.stderr)
    if options.json:
        print(json.dumps({user: [each._asdict() for each in top] for user, top in answers.items()}, indent=2))
        return
    for user, top in answers.items():
        print(_printable(user))
        for rank, (app, _, probability) in enumerate(top, 1):
            print(f"  {rank:>2}. {'' if probability is None else f'{probability:6.1%}  '}{_printable(app)}")


def _time(text: str) -> datetime | float:
    try:
        return float(text) if text.replace(".", "", 1).isdigit() else datetime.fromisoformat(text)
    except ValueError as error:
        raise UserError(f"--at takes a time such as 2026-05-04T08:30, or Unix seconds, not {text!r}.") from error


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)
