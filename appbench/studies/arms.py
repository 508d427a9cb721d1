"""Expand a study into one benchmark for each data option, and pick the study's own rows out of the boards."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, product
from typing import TYPE_CHECKING, Any

from appbench.benchmark.data import Source, read_sources
from appbench.benchmark.execution import Benchmark, execute
from appbench.benchmark.experiment import IN_PYTHON, ROW_KEYS, WITHHELD
from appbench.benchmark.planning import Plan, PlannedRow, plan
from appbench.benchmark.request import ModelChoice, Request
from appbench.results.board import Board
from appbench.results.further_metrics import add_metrics
from appbench.results.leaderboard import Leaderboard, Row
from appbench.studies.definition import Definition
from datamodules.errors import UserError
from datamodules.preparation import prepare

if TYPE_CHECKING:  # a finished study that draws only its boards never imports torch
    from appbench.modeling.module import NextAppModule
    from datamodules.module import NextAppDataModule


@dataclass
class Arm:
    """A study's rows under one of its data options. All but `planned` needs `run` to have been called."""

    name: str
    plans: list[Plan]
    """Several where rows have options of their own. They share a board."""
    benchmarks: list[Benchmark] = field(default_factory=list)

    def run(self) -> None:
        self.benchmarks = [execute(each) for each in self.plans]

    @cached_property
    def planned(self) -> dict[str, PlannedRow]:
        """By the name that the study shows: the variant's, with the model's where there are several."""
        rows = [row for each in self.plans for row in each.rows]
        several = len({row.model.code.name for row in rows}) > 1

        def name(row: PlannedRow) -> str:
            if not row.model.variant:
                return row.label.text()
            return f"{row.label.names[0]}, {row.model.variant}" if several else row.model.variant

        return {name(row): row for row in rows}

    @cached_property
    def leaderboard(self) -> Leaderboard:
        """Without the board's other rows, so that the tests are corrected for the study's alone."""
        made = {row: entry for benchmark in self.benchmarks for row, entry in benchmark.entries.items()}
        entries = {name: made[row] for name, row in self.planned.items()}
        entries |= {label.text(): entry for each in self.plans for _, label, entry in each.absent}
        board = Board(self.plans[0].out, replace(self.plans[0].board, entries=entries, metrics=[]))
        add_metrics(board, self.plans[0].metrics)
        whole = self.benchmarks[-1].leaderboard
        return whole if whole.board.record == board.record else Leaderboard.of(board)

    @property
    def rows(self) -> list[Row]:
        """The finished ones, in the study's order."""
        if not self.leaderboard.rows:
            raise UserError(f"No model finished; {self.plans[0].out / 'leaderboard.md'} says why.")
        return sorted(self.leaderboard.rows, key=lambda row: list(self.planned).index(row.label))

    @cached_property
    def data(self) -> NextAppDataModule:
        """The first fold of what was scored."""
        return self.plans[0].scored_on[0].module()

    @cached_property
    def models(self) -> dict[str, NextAppModule]:
        """Those of the first seed."""
        return self.models_of(0)

    def models_of(self, seed: int) -> dict[str, NextAppModule]:
        """Each row's model on the first fold, on the CPU."""
        from appbench.training.weights import load_model

        runs = {row.label: self.leaderboard.board.runs(row.entry)[seed][0] for row in self.rows}
        return {
            name: load_model(self.planned[name].model.code.load(), run.weights, run.vocabulary.apps)
            for name, run in runs.items()
        }


def requests(study: Definition, given: dict[str, Any]) -> dict[str, list[Request]]:
    """Those of each data option. The user's options win over the file's; one that an arm decides is refused."""
    decided = {key for fixed in study.data.values() for key in fixed}
    decided |= {"dataset", "data", "test_on"} if study.simulate else set()
    decided |= set() if study.has_models else {"models", "settings", "test_on"}
    for key in sorted(decided & given.keys()):
        if not (isinstance(given[key], str | int) and given[key] == getattr(Request, key, None)):
            raise UserError(f"The study {study.name} decides --{key.replace('_', '-')} for itself. Drop that option.")
    own = study.options | {"variants": study.variants}
    groups = [{}] if "models" in given or not study.rows else _row_groups(study, given)
    return {
        name: [_request(_merged(own | group, given) | fixed) for group in groups]
        for name, fixed in (study.data or {"": {}}).items()
    }


def _row_groups(study: Definition, given: dict[str, Any]) -> list[dict[str, Any]]:
    """Options for each stretch of rows that share them. With `--trials 0`, a row takes the settings it was tuned to."""

    def options(row: dict[str, Any]) -> dict[str, Any]:
        return {key: None if value == "" else value for key, value in row.items() if key not in ROW_KEYS}

    def choice(row: dict[str, Any]) -> ModelChoice:
        settings = row["tuned"] if given.get("trials") == 0 and "tuned" in row else row.get("settings", {})
        return ModelChoice(row["model"], row.get("name", ""), settings)

    rows = []
    for row in study.rows:
        if IN_PYTHON in (row["model"], row.get("callbacks", study.options.get("callbacks"))):
            warnings.warn(f"The row {row.get('name')} needs an object from Python, so it is left out.", stacklevel=2)
        else:
            rows.append(row)
    if not rows:
        raise UserError(f"No row of {study.name} can be made from the file. Name the models with --models.")
    return [shared | {"models": list(map(choice, group))} for shared, group in groupby(rows, options)]


def _merged(options: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    if given.keys() & {"dataset", "data"} and options.get("data") != IN_PYTHON:  # what described other data goes
        kept_dataset = {"dataset"} if "dataset" not in given and options.get("data") else set()
        options = {k: v for k, v in options.items() if k not in {"dataset", "data", "title"} - kept_dataset}
    if "budget" in given:
        options = {key: value for key, value in options.items() if key not in ("seeds", "trials", "epochs")}
    tables = [key for key in given if isinstance(given[key], Mapping) and isinstance(options.get(key), Mapping)]
    return options | given | {key: {**options[key], **given[key]} for key in tables}


def _request(options: dict[str, Any]) -> Request:
    options = {key: value for key, value in options.items() if value is not None}
    if isinstance(options.get("callbacks"), str):
        del options["callbacks"]
    for key, value in options.items():
        if isinstance(value, str) and value == IN_PYTHON:
            raise UserError(f"This experiment's {key} was an object in Python. Give it with --{key.replace('_', '-')}.")
    request = Request.of(options)
    if withheld := [
        f"--{key.replace('_', '-')}" for key, value in request.log_options.stated.items() if value == WITHHELD
    ]:
        raise UserError(f"A snapshot keeps no pattern of apps. Give {' and '.join(withheld)} as to `bench`.")
    return request


def plan_arms(study: Definition, name: str, asked: list[Request]) -> list[Arm]:
    """Checks everything, and trains nothing."""
    if study.simulate:
        from appbench.analysis.convergence import MarkovUsers

        source = Source(prepare(MarkovUsers(**study.simulate), asked[0].protocol))
        return [Arm(name, [plan(request, source, source) for request in asked])]
    if not study.transfer:
        return [Arm(name, [plan(request, *read_sources(request)) for request in asked])]
    request = asked[0]
    if not request.test_on:
        raise UserError(f"The study {study.name} needs a second dataset. Name it with --test-on.")
    first, second = read_sources(request)
    out, arms = plan(request, first, second).out, []
    if first.log.title == second.log.title:
        raise UserError(f"Both datasets are called {first.log.title}. Rename one of the files.")
    for scored, trained in product((first, second), repeat=2):
        pairing = replace(request, dataset=trained.dataset, data=trained.data, out=out)
        pairing = replace(pairing, test_on=None if scored is trained else scored.as_test_on)
        arms.append(Arm(f"{name} {trained.log.title} to {scored.log.title}".strip(), [plan(pairing, trained, scored)]))
    return arms
