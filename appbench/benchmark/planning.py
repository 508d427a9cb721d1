"""From a request to a plan: its rows, their runs, and which of those are missing. Planning writes nothing."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from appbench.benchmark.data import DataSpec, Source, choose_folder, folds_of, location, origin, with_folders
from appbench.benchmark.model_cache import remembered_models
from appbench.benchmark.models import ModelSpec
from appbench.benchmark.request import ModelChoice, Request
from appbench.benchmark.runs import RunSpec, UserCallbacks
from appbench.benchmark.settings import is_range
from appbench.modeling.metrics import Metric, find_metrics
from appbench.modeling.ranks import GOAL
from appbench.results.board import Board, BoardRecord, Entry
from appbench.results.further_metrics import check_metric_names
from appbench.results.identity import Budget, Identity
from appbench.results.placing import Label
from appbench.results.run import Run, RunRecord
from appbench.results.stored import Damaged
from appbench.training.acceleration import EAGER, Acceleration
from appbench.training.devices import usable_devices
from appbench.training.stopping import Stopping
from datamodules.errors import UserError, without_paths
from datamodules.storage import digest
from datamodules.summary import summarise

JOURNAL = "studies.log"
"""Optuna's file of the folder's studies."""


@dataclass(frozen=True, eq=False)
class PlannedRow:
    model: ModelSpec
    label: Label
    identity: Identity
    first_run: RunSpec
    """Seed 0 on the first fold, with the settings from before any tuning."""
    trained_on: list[DataSpec]
    """For each fold."""
    trials: list[Run] = field(default_factory=list)
    """All of its trials, if an earlier command finished them."""

    @property
    def budget(self) -> Budget:
        return self.identity.budget

    @property
    def needs_tuning(self) -> bool:
        return len(self.trials) < self.budget.trials

    def study_name(self, trials: list[Run]) -> str:
        return f"{self.label.text()} {digest([trial.path.name for trial in trials])[:6]}"

    def runs(self, config: dict[str, Any] | None = None) -> list[list[RunSpec]]:
        """For each seed, a run for each fold."""
        first = replace(self.first_run, config=config or self.first_run.config)
        return [[replace(first, seed=seed, data=data) for data in self.trained_on] for seed in range(self.budget.seeds)]


@dataclass(frozen=True, eq=False)
class Plan:
    request: Request
    out: Path
    board: BoardRecord
    """With no rows yet."""
    rows: list[PlannedRow]
    absent: list[tuple[ModelChoice, Label, Entry]]
    """The rows of models that cannot run."""
    scored_on: list[DataSpec]
    """For each fold."""
    metrics: dict[str, Metric]
    devices: list[str]

    @cached_property
    def threads(self) -> int:
        """For each run."""
        import torch

        return self.request.threads or (
            1 if self.request.cluster else max(1, torch.get_num_threads() // self.request.jobs)
        )

    def missing(self, row: PlannedRow) -> list[RunSpec]:
        """The row's runs that are not in the results folder. Unfinished tuning may change which those are."""
        config = best_trial(row.trials).config if row.trials else None
        return [spec for folds in row.runs(config) for spec in folds if not Run(self.out / "runs" / spec.name).exists]

    def cost(self, row: PlannedRow) -> float:
        """Rough time that the row will take, in the units of a model's `cost`."""
        runs = len(self.missing(row))
        return row.model.cost * (runs + 0.7 * (row.budget.trials - len(row.trials))) if runs else 0


def plan(request: Request, trained_on: Source, scored_on: Source) -> Plan:
    """Check the whole request, and say what it takes."""
    metrics = find_metrics(request.metrics)
    check_metric_names(metrics)
    out, named = choose_folder(request, scored_on)
    trained_on, scored_on = named if trained_on is scored_on else trained_on, named
    trained, scored = (list(specs) for specs in zip(*folds_of(request, trained_on, scored_on), strict=True))
    about = summarise(scored_on.log, scored[0].split_name, [spec.split for spec in scored], request.eval)
    about["origin"] = origin(scored_on, out)
    board = BoardRecord([spec.targets(request.eval) for spec in scored], request.eval, about)

    devices = usable_devices(request.device)
    models, unloaded = remembered_models(request, scored_on.log)
    absent = [(choice, Label([choice.name or entry.identity.model]), entry) for choice, entry in unloaded]
    callbacks = UserCallbacks(request.callbacks)
    rows: list[PlannedRow] = []
    earlier = _earlier_entries(out, board.id)
    for model in models:
        row = _plan_row(model, request, trained if model.is_fitted else scored, scored[0], devices[0], callbacks, out)
        if model.unsuitable:
            entry = Entry("not applicable", model.unsuitable, model.card, identity=row.identity)
            absent.append((choice_of(row), row.label, entry))
        else:
            _refuse_twins(row, rows)
            rows.append(replace(row, trials=_finished_trials(row, earlier, out)))
    return Plan(request, out, board, rows, absent, scored, metrics, devices)


def choice_of(row: PlannedRow) -> ModelChoice:
    """What asks for this row again."""
    code = row.model.code
    reference = f"{code.path}:{code.name.rpartition(':')[2]}" if code.path else code.name
    return ModelChoice(reference if code.path or code.is_registered else code.load(), settings=row.model.given)


def best_trial(trials: list[Run]) -> RunRecord:
    whole = (trial.record for trial in trials if not trial.record.pruned)
    return max(whole, key=lambda record: record.validation[GOAL])


def _earlier_entries(out: Path, id: str) -> list[Entry]:
    with suppress(Damaged):
        if id in Board.ids(out):
            return list(Board.open(out, id).record.entries.values())
    return []


def _finished_trials(row: PlannedRow, earlier: list[Entry], out: Path) -> list[Run]:
    """A search is decided by its first trial and its ranges, so Optuna need not be asked what it tried."""
    for entry in earlier:
        trials = [Run(out / trial) for trial in entry.trials[: row.budget.trials]]
        is_complete = 0 < row.budget.trials <= len(entry.trials) == entry.identity.budget.trials
        if is_complete and (trials[0].path.name, entry.identity.setup) == (row.first_run.name, row.identity.setup):
            with suppress(Damaged):
                if all(trial.record for trial in trials) and _has_study(out / JOURNAL, row.study_name(trials)):
                    return trials
    return []


def _has_study(journal: Path, name: str) -> bool:
    """A journal that was cut short has none."""
    text = journal.read_bytes() if journal.exists() else b""
    return text.endswith(b"\n") and json.dumps(name).encode() in text


def _plan_row(
    model: ModelSpec,
    request: Request,
    trained_on: list[DataSpec],
    scored_on: DataSpec,
    device: str,
    callbacks: UserCallbacks,
    out: Path,
) -> PlannedRow:
    budget = request.run_budget if model.space else replace(request.run_budget, trials=0)
    if not model.is_fitted:  # how others are trained makes no difference to it
        budget, callbacks = replace(budget, epochs=Stopping.epochs, patience=Stopping.patience), UserCallbacks()
        trained_on = [replace(spec, train_on_all=False) for spec in trained_on]
    acceleration = Acceleration(request.mixed_precision, request.compile) if model.reads_windows else EAGER
    stopping, data = Stopping(budget.epochs, budget.patience), trained_on[0]
    run = RunSpec(model.code, model.config, data, stopping, device.partition(":")[0], acceleration, callbacks)

    details = [*_describe(model), *acceleration.words]
    if data.train_on_all:
        details.append("all events")
    if data.source is not scored_on.source:
        details.append(f"from {data.log.title}")
    if model.name:
        label = Label([model.name], [model.variant] if model.variant else [])
    else:
        label = Label(with_folders(model.code.name, model.code.path), details)

    ranges = {key: value for key, value in model.given.items() if is_range(value)}
    setup = digest(model.changes, ranges, data.key, acceleration.words, bool(callbacks.given))
    identity = Identity(
        model.code.name, location(model.code.path, out), model.code.source, model.changes, setup, budget
    )
    return PlannedRow(model, label, identity, run, trained_on)


def _describe(model: ModelSpec) -> list[str]:
    """The settings that differ from the defaults, or a name for them if they are too long to list."""
    words = [without_paths(f"{key}={value}") for key, value in model.changes.items()]
    return words if len(", ".join(words)) <= 32 else [model.variant or f"settings {digest(model.changes)[:4]}"]


def _refuse_twins(row: PlannedRow, others: list[PlannedRow]) -> None:
    for other in others:
        if row.model.name and row.label == other.label:
            raise UserError(f"Two models would both be called {row.label.text()}. Rename one of them.")
        if row.identity.same_model(other.identity) and row.identity.setup == other.identity.setup:
            fix = f"Drop the variant {row.model.variant!r}, or the --set" if row.model.variant else "Drop one of them"
            raise UserError(f"Two models would both be the same as {other.label.text()}. {fix}.")
