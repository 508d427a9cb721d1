"""The options of `bench`, declared once for the command, the Python API and experiment files.

It imports nothing heavy, so that a mistake is reported at once.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from appbench.results.identity import Budget
from datamodules.errors import UserError, did_you_mean
from datamodules.log_options import CONTEXT_HELP, LogOptions
from datamodules.protocol import FOLDS, PROTOCOLS, SPLITS, Protocol

if TYPE_CHECKING:
    from lightning.pytorch import Callback
    from lightning.pytorch.loggers import Logger

    from appbench.modeling.metrics import Metric
    from appbench.modeling.module import NextAppModule
    from datamodules.datasets.base import Dataset

BUDGETS = {
    "quick": Budget(epochs=50, patience=5, seeds=1, trials=0),
    "standard": Budget(epochs=50, patience=5, seeds=3, trials=12),
    "paper": Budget(epochs=50, patience=None, seeds=5, trials=0),
}
DATA, MODELS, RUNNING = "data", "models and budget", "where it runs"

type Model = str | type[NextAppModule]
type DataSource = str | Dataset | type[Dataset]


@dataclass(frozen=True)
class ModelChoice:
    """A model for `bench`, with a name and settings for that row alone."""

    model: Model
    name: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Option:
    """How a field of `Request` appears on the command line."""

    group: str
    help: str
    metavar: str | None = None
    kind: type = str
    choices: Sequence[str] | None = None
    least: int | None = None


def _option(default: Any, group: str, help: str, metavar: str | None = None, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(group, help, metavar, **more)})


def _number(default: int | None, group: str, help: str, least: int | None = 1) -> Any:
    return _option(default, group, help, "N", kind=int, least=least)


@dataclass(frozen=True)
class Request:
    """The options of `appbench bench`, under the same names."""

    dataset: "DataSource | None" = _option(
        None, DATA, "gesis, lsapp, tsinghua, ubiqlog, demo (the default; simulated) or file.py:Class", "NAME"
    )
    data: Any = _option(None, DATA, "your own log or, with --dataset, your copy of that dataset's files", "PATH")
    """A path, or a polars or pandas frame."""
    reading: LogOptions | Mapping[str, Any] = field(default_factory=LogOptions)
    """How to read your own log."""
    protocol: str | Protocol | None = _option(
        None, DATA, "default: launch for your own log, and otherwise paper", choices=tuple(PROTOCOLS)
    )
    protocol_changes: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `Protocol` to change in it."""
    context: str | Sequence[str] | None = _option(None, DATA, CONTEXT_HELP, "A,B")
    split: Literal["standard", "cold", "time"] = _option(
        "standard",
        DATA,
        "standard (default): by time within each user; cold: by user; time: by time over all users",
        choices=SPLITS,
    )
    folds: int = _number(1, DATA, "with --split cold, train N times and pool the first N of its ten folds")
    split_seed: int = _number(0, DATA, "the seed that assigns users to the cold split's folds", least=None)

    models: "Model | Sequence[Model | ModelChoice] | Mapping[str, Model]" = _option(
        "default", MODELS, "names, file.py:Class, or the sets rules, default and all; NAME=MODEL names a row", "A,B"
    )
    """In Python also classes, and a mapping from each row's name to its model."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """`{"misapp": {"width": 128}}` for one model, and `{"lr": 0.01}` for all that have the setting."""
    variants: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """A study's named settings, which win over `settings`. Every model gets a row for each."""
    metrics: "str | Metric | Sequence[str | Metric]" = _option(
        (), MODELS, "further columns, such as ndcg@10, macro-f1, coverage, log-loss, ece or file.py:function", "A,B"
    )
    budget: Literal["quick", "standard", "paper"] = _option(
        "quick",
        MODELS,
        "quick (default): 1 seed; standard: 12 tuning trials and 3 seeds; paper: 5 seeds, with no early stopping",
        choices=tuple(BUDGETS),
    )
    seeds: int | None = _number(None, MODELS, "train each model with N seeds")
    trials: int | None = _number(None, MODELS, "tuning trials for each model", least=0)
    epochs: int | None = _number(None, MODELS, "the most epochs that a run may train for (default: 50)")
    train_on: Literal["targets", "all"] = _option(
        "targets",
        MODELS,
        "train on the protocol's targets (default), or on all events of the training part",
        choices=("targets", "all"),
    )
    test_on: "DataSource | Path | None" = _option(
        None, MODELS, "score vocabulary-free models on other data: a dataset's NAME, NAME:PATH or a log", "OTHER"
    )
    eval: Literal["test", "val"] = _option(
        "test", MODELS, "the part to score (default: test); val leaves the test part untouched", choices=("test", "val")
    )
    callbacks: "Sequence[Callback | Callable[[str], Callback]]" = ()
    """For each training's Trainer, beside ours. A function is called with the run's name, to make one for each run."""
    loggers: "Sequence[Logger | Callable[[str], Logger]]" = ()
    """Lightning loggers, given in the same way as `callbacks`."""

    device: str = _option("auto", RUNNING, "auto (default), cpu, cuda or cuda:N")
    mixed_precision: bool = _option(False, RUNNING, "train window models in bfloat16; meant for a GPU", kind=bool)
    compile: bool = _option(False, RUNNING, "train window models through torch.compile; meant for a GPU", kind=bool)
    jobs: int = _number(1, RUNNING, "train N runs at once, which share the cores or GPUs")
    threads: int | None = _number(None, RUNNING, "threads for each run")
    cluster: str | None = _option(None, RUNNING, "send the runs to this Dask scheduler", "ADDRESS")
    out: str | Path | None = _option(
        None, RUNNING, "the results folder (default: results/DATASET-PROTOCOL-SPLIT)", "DIR", kind=Path
    )
    title: str | None = _option(
        None, RUNNING, "the data's name on the leaderboard (default: that of the dataset or file)", "TEXT"
    )
    wandb_project: str | None = _option(None, RUNNING, "default: WANDB_PROJECT, or appbench", "NAME")
    wandb_entity: str | None = _option(None, RUNNING, "default: WANDB_ENTITY, or your account's", "NAME")

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            _check(name, getattr(self, name), option)
        if isinstance(self.reading, Mapping):
            check_keys(self.reading, LogOptions, "reading option")
            object.__setattr__(self, "reading", LogOptions(**self.reading))
        if not isinstance(self.context, str | list | tuple | None) or not all(
            isinstance(name, str) for name in self.context or ()
        ):
            raise UserError(f"--context takes the names of columns, not {self.context!r}.")
        check_keys(self.protocol_changes, Protocol, "option of the protocol")
        if self.folds > FOLDS:
            raise UserError(f"--folds must be from 1 to {FOLDS}.")
        if self.folds > 1 and self.split != "cold":
            raise UserError("Only the cold split has folds. Add --split cold, or drop --folds.")
        if self.test_on and self.folds > 1:
            raise UserError("--test-on scores one set of targets, so there are no folds to pool. Drop --folds.")
        if self.cluster and self.jobs > 1:
            raise UserError("A cluster runs as many jobs as it has workers. Drop --jobs.")
        if not self.choices:
            raise UserError("--models is empty. `appbench models` lists the names.")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        check_keys(options, cls, "option")
        return cls(**options)

    @property
    def log_options(self) -> LogOptions:
        assert isinstance(self.reading, LogOptions)
        context = self.context if isinstance(self.context, str) else ",".join(self.context or ())
        return replace(self.reading, context=context) if context else self.reading

    @property
    def choices(self) -> list[ModelChoice]:
        """`models`, in one form."""
        models: Any = self.models
        if isinstance(models, Mapping):
            return [ModelChoice(model, name) for name, model in models.items()]
        items = models.split(",") if isinstance(models, str) else models if isinstance(models, Sequence) else [models]
        return [_choice(item) for item in items if not isinstance(item, str) or item.strip()]

    @property
    def run_budget(self) -> Budget:
        """The named budget, with the counts that the user gave in place of its own."""
        given = {name: value for name in ("epochs", "seeds", "trials") if (value := getattr(self, name)) is not None}
        return replace(BUDGETS[self.budget], **given)

    @property
    def is_serial(self) -> bool:
        return self.jobs == 1 and not self.cluster


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Request) if each.metadata}


def check_keys(values: Mapping[str, Any], record: Any, what: str) -> None:
    names = [each.name for each in fields(record)]
    for key in sorted(values.keys() - set(names)):
        raise UserError(f"There is no {what} {key!r}.{did_you_mean(key, names)}")


def _check(name: str, value: Any, option: Option) -> None:
    flag = f"--{name.replace('_', '-')}"
    if value is None or isinstance(value, Protocol):
        return
    if option.choices and value not in option.choices:
        raise UserError(f"{flag} is one of {', '.join(option.choices)}, not {value!r}.")
    if option.kind in (int, bool) and type(value) is not option.kind:
        raise UserError(f"{flag} must be {'a whole number' if option.kind is int else 'true or false'}, not {value!r}.")
    if option.least is not None and value < option.least:
        raise UserError(f"{flag} must be at least {option.least}.")


def _choice(item: Any) -> ModelChoice:
    if isinstance(item, ModelChoice):
        return item
    if not isinstance(item, str):
        return ModelChoice(item)
    name, equals, model = item.strip().partition("=")
    is_path = os.sep in name and ".py:" in model  # such as runs/lr=1/model.py:Net
    return ModelChoice(model.strip(), name.strip()) if equals and not is_path else ModelChoice(item.strip())
