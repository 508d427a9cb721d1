"""Reading a finished board's data again, since results hold no events."""

from collections.abc import Mapping
from typing import Any

from appbench.benchmark.data import DataSpec, read_sources
from appbench.benchmark.experiment import IN_PYTHON, stored_options
from appbench.benchmark.request import DATA, OPTIONS, Request
from appbench.results.board import Board
from datamodules.errors import UserError, did_you_mean
from datamodules.preparation import registered_datasets
from datamodules.protocol import Protocol

_SOURCES = ("dataset", "data", "test_on")
_KEYS = (*(name for name, option in OPTIONS.items() if option.group == DATA), "reading", "protocol_changes", "test_on")


def board_data(board: Board, given: Mapping[str, Any]) -> list[DataSpec]:
    """What was scored, for each fold. The folder supplies the data options that are not `given`."""
    for key in sorted(given.keys() - set(_KEYS)):
        raise UserError(f"There is no data option {key!r}.{did_you_mean(key, _KEYS)}")
    about, stored = board.record.data, {key: value for key, value in stored_options(board).items() if key in _KEYS}
    stored.pop("protocol_changes", None)
    stored |= {"protocol": Protocol(**about["protocol_options"]), "split": about["split"], "folds": about["folds"]}
    has_moved = given.keys() & {"dataset", "data"}
    stored = _for_other_files(stored, about, given) if has_moved else _with_source(stored, about)
    request = Request(**(stored | dict(given)))
    source = read_sources(request)[1]
    split = "standard" if request.test_on else request.split
    folds = [DataSpec(source, split, fold, request.split_seed) for fold in range(request.folds)]
    if [fold.targets(board.record.part) for fold in folds] != board.record.targets:
        ours, theirs = len(source.log), about["events"]
        counts = f"It has {ours:,} events, not {theirs:,}" if ours != theirs else "Its events or targets differ"
        raise UserError(
            f"This is not the data that the board scored, {about['title']} under the {about['protocol']} protocol and "
            f"the {about['split']} split. {counts}. Give the files and the data options that `bench` was given."
        )
    return folds


def _for_other_files(stored: dict[str, Any], about: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Files that have moved are still read in the same way."""
    name = given.get("dataset", None if "test_on" in stored else stored.get("dataset"))
    if not (name or "test_on" in given or about.get("named_by_user")) and about["dataset"] in registered_datasets():
        name = about["dataset"]  # of a transfer, or of a board with no experiment file
    kept = {key: value for key, value in stored.items() if key not in _SOURCES}
    if name in registered_datasets():
        kept["dataset"] = name
        if name == stored.get("dataset") and stored.get("data", IN_PYTHON) != IN_PYTHON:
            kept["data"] = stored["data"]
    if name and "test_on" not in given:
        kept.pop("reading", None)
    return kept


def _with_source(stored: dict[str, Any], about: dict[str, Any]) -> dict[str, Any]:
    """A folder never decides which file is executed, so a dataset that is code must be named again."""
    sources = {key: stored[key] for key in _SOURCES if key in stored}
    if not sources and about["dataset"] in registered_datasets():
        return stored | {"dataset": about["dataset"]}
    if not sources or any(value == IN_PYTHON or ".py:" in value for value in sources.values()):
        raise UserError(f"This needs the board's data, {about['title']}. Give --data or --dataset as to `bench`.")
    return stored
