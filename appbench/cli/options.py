"""Options that several commands share. Those of `bench` are made from the fields of `Request`."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Container
from dataclasses import fields
from typing import Any

from appbench.benchmark.request import DATA, OPTIONS
from datamodules.log_options import LogOptions
from datamodules.protocol import Protocol


def add_request_options(parser: ArgumentParser, group: str) -> Any:
    arguments = parser.add_argument_group(group)
    for name, option in OPTIONS.items():
        if option.group == group:
            kind: dict[str, Any] = {"type": option.kind, "metavar": option.metavar, "choices": option.choices}
            if option.kind is bool:
                kind = {"action": "store_true", "default": None}
            arguments.add_argument(f"--{name.replace('_', '-')}", help=option.help, **kind)
    return arguments


def add_data_options(parser: ArgumentParser) -> None:
    add_request_options(parser, DATA)
    _add_fields(parser.add_argument_group("changing the protocol"), Protocol)
    add_log_options(parser, without=OPTIONS)


def add_board_data_options(parser: ArgumentParser) -> None:
    """For a command that runs a finished board's models on its data again."""
    add = parser.add_argument
    add("--board", metavar="ID", help="which of the folder's boards (default: the latest)")
    add("--test-on", metavar="OTHER", help="as it was given to `bench`")
    add("--device", default="auto", help=OPTIONS["device"].help)
    add("--threads", type=int, metavar="N")
    add_data_options(parser)
    parser.epilog = "Data options default to those that the board was made with."


def add_log_options(parser: ArgumentParser, without: Container[str] = ()) -> None:
    _add_fields(parser.add_argument_group("reading your own log"), LogOptions, without)


def request_options(options: Namespace) -> dict[str, Any]:
    """Only those that the user gave."""
    given = {name: value for name in OPTIONS if (value := getattr(options, name, None)) is not None}
    reading = {name: value for name, value in _given(options, LogOptions).items() if name not in given}
    tables = {"protocol_changes": _given(options, Protocol), "reading": reading}
    return given | {name: table for name, table in tables.items() if table}


def log_options(options: Namespace) -> LogOptions:
    return LogOptions(**_given(options, LogOptions))


def _add_fields(group: Any, record: Any, without: Container[str] = ()) -> None:
    kinds: dict[type, dict[str, Any]] = {bool: {"action": BooleanOptionalAction}, int: {"type": int, "metavar": "N"}}
    for field in (each for each in fields(record) if each.name not in without):
        flag, kind = "--" + field.name.replace("_", "-"), kinds.get(type(field.default), {"metavar": "TEXT"})
        if flag.startswith("--no-"):  # argparse refuses to negate these
            kind = {"action": "store_true"}
        group.add_argument(flag, default=None, help=field.metadata["help"].replace("%", "%%"), **kind)


def _given(options: Namespace, record: Any) -> dict[str, Any]:
    return {field.name: value for field in fields(record) if (value := getattr(options, field.name)) is not None}


def add_run_options(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run or results folder; default: the pretrained Habit")
    parser.add_argument("--model", help="a row of the results (default: the best on validation), or file.py:Class")
