"""Options as TOML: what study files hold, and the `experiment.toml` that repeats a board."""

import tomllib
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import tomli_w

from appbench.benchmark.data import relative
from appbench.benchmark.request import ModelChoice, Request
from appbench.modeling.metrics import built_in_metric
from appbench.results.board import Board, Entry
from datamodules.errors import UserError, without_paths
from datamodules.preparation import DEFAULT_DATASET, registered_datasets
from datamodules.protocol import PROTOCOLS
from datamodules.storage import atomic

if TYPE_CHECKING:
    from appbench.benchmark.planning import Plan

FORMAT = 1
IN_PYTHON = "(an object given in Python)"
"""Stands for a frame, a class or a callback, which a file cannot hold."""
WITHHELD = "(withheld from the snapshot)"
"""Stands for a pattern of apps, which can name those that a user has."""
ROW_KEYS = ("name", "model", "settings", "tuned")
Options = dict[str, Any]

_HEADER = "# Repeats this folder's board: appbench study experiment.toml --out NEW\n# Paths start from this file.\n\n"
_NOT_STORED = ("models", "settings", "variants", "loggers", "out", "cluster", "wandb_project", "wandb_entity")
_PATTERNS = ("ignore_apps", "only_apps")
_OF_THE_BOARD = ("metrics", "jobs")
"""Options that no row has its own value of."""


def map_paths(options: Mapping[str, Any], change: Callable[[str], str]) -> Options:
    """The options with `change` applied to each path in them."""

    def code(text: Any) -> Any:
        if not isinstance(text, str) or ".py:" not in text:
            return text
        file, _, attribute = text.rpartition(":")
        return f"{change(file)}:{attribute}"

    def other(text: str) -> str:
        name, _, path = text.partition(":")
        if name in registered_datasets():
            return f"{name}:{change(path)}" if path else name
        return code(text) if ".py:" in text else change(text)

    def choice(item: Any) -> Any:
        (found,) = Request(models=[item]).choices
        return f"{found.name}={code(found.model)}" if found.name else code(found.model)

    def each(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda items: [convert(item.strip()) for item in (items.split(",") if isinstance(items, str) else items)]

    converters = {"data": change, "out": change, "test_on": other, "dataset": code, "model": code}
    converters |= {"models": each(choice), "metrics": each(code)}
    return {
        key: converters[key](value) if key in converters and value and value != IN_PYTHON else value
        for key, value in options.items()
    }


@dataclass
class ExperimentFile:
    """The latest command's options, then each row of the board with whatever options it was made with instead."""

    board: Board
    rows: dict[str, tuple[Options, Options]] = field(default_factory=dict)
    """By label: what is particular to the row, and all the options of its command."""
    metrics: list[str] = field(default_factory=list)
    threads: int | None = None
    """Those that trained the latest row. They decide the last digits of its scores."""

    @classmethod
    def open(cls, board: Board, say: Callable[[str], None]) -> Self:
        """Go on from this board's file. That of the folder's other board is kept, as `experiment-ID.toml`."""
        folder, id = board.folder, board.record.id
        latest, aside = folder / "experiment.toml", folder / f"experiment-{id}.toml"
        try:
            if latest.exists() and (other := _load(latest)["board"]) != id:
                latest.replace(folder / f"experiment-{Path(other).name}.toml")
            if aside.exists():
                aside.replace(latest)
            stored = _load(latest) if latest.exists() else {"rows": []}
            shared = {key: value for key, value in stored.items() if key not in ("format", "board", "rows")}
            rows = {row["name"]: _split(row, shared) for row in stored["rows"]}
        except KeyError, TypeError, ValueError:
            say(f"{latest} is damaged, so it starts again with this command's rows.")
            return cls(board)
        return cls(board, rows, stored.get("metrics", []))

    def add(self, choice: ModelChoice, plan: Plan, entry: Entry) -> None:
        record = self.board.runs(entry)[0][0].record if entry.runs else None
        tuned = record.config if record and entry.trials else None
        row: Options = {"name": choice.name, "model": choice.model if isinstance(choice.model, str) else IN_PYTHON}
        row |= {key: plain(value) for key, value in {"settings": choice.settings, "tuned": tuned}.items() if value}
        self.threads = (record and record.threads) or self.threads
        self.rows[choice.name] = self._from_here(row), self._options(plan)

    def save(self, plan: Plan) -> None:
        shared, record = self._options(plan), self.board.record
        # Of the metrics that `report` has added, only the built-in ones can be named here.
        built_in = [name for name in record.metrics if built_in_metric(name)]
        given = {Path(each).name: each for each in [*built_in, *self.metrics, *shared["metrics"]]}
        self.metrics = shared["metrics"] = [given[name] for name in record.metrics if name in given]
        rows = []
        for label in record.entries:
            if label in self.rows:
                row, options = self.rows[label]
                keys = [key for key in {**shared, **options} if key not in _OF_THE_BOARD]
                rows.append(row | {key: options.get(key, "") for key in keys if options.get(key) != shared.get(key)})
        text = tomli_w.dumps({"format": FORMAT, "board": record.id, **shared, "rows": rows})
        with atomic(self.board.folder / "experiment.toml") as scratch:
            scratch.write_text(_HEADER + text, encoding="utf-8")

    def _options(self, plan: Plan) -> Options:
        request, log = plan.request, plan.scored_on[0].log
        options = {each.name: getattr(request, each.name) for each in fields(request) if each.name not in _NOT_STORED}
        base = min(PROTOCOLS, key=lambda name: len(_differences(log.protocol, PROTOCOLS[name])))
        metrics = request.metrics if isinstance(request.metrics, str | list | tuple) else []
        options |= {
            **{name: getattr(request.run_budget, name) for name in ("seeds", "trials", "epochs")},
            "dataset": request.dataset or (DEFAULT_DATASET if request.data is None else None),
            "protocol": base,
            "protocol_changes": _differences(log.protocol, PROTOCOLS[base]),
            "context": request.log_options.context,
            "reading": replace(request.log_options, context=None).stated,
            "metrics": metrics if isinstance(metrics, str) else [each for each in metrics if isinstance(each, str)],
            "callbacks": IN_PYTHON if request.callbacks else None,
            "threads": self.threads or request.threads,
            "title": log.name if log.named_by_user else None,
        }
        return self._from_here({key: plain(value) for key, value in options.items() if value is not None})

    def _from_here(self, options: Options) -> Options:
        return map_paths(options, lambda path: relative(Path(path).expanduser(), self.board.folder))


def copy_experiment(board: Board, out: Path) -> None:
    """Put the board's file in `out` with no folder's or app's name. Other files are to be put beside it."""

    def portable(options: Options) -> Options:
        options = map_paths(options, lambda path: Path(path).name)
        if options.get("dataset", stored.get("dataset")) in registered_datasets():
            options.pop("data", None)
        if (other := options.get("test_on", "").partition(":")[0]) in registered_datasets():
            options["test_on"] = other
        if reading := options.get("reading"):
            options["reading"] = {key: WITHHELD if key in _PATTERNS else value for key, value in reading.items()}
        return options

    for name in ("experiment.toml", f"experiment-{board.record.id}.toml"):
        with suppress(FileNotFoundError, KeyError, ValueError):
            if (stored := _load(board.folder / name))["board"] == board.record.id:
                values = portable(stored) | {"rows": [portable(row) for row in stored["rows"]]}
                with atomic(out / "experiment.toml") as scratch:
                    scratch.write_text(_HEADER + without_paths(tomli_w.dumps(values)), encoding="utf-8")
                return
    warnings.warn(f"{board.folder} has no readable experiment.toml for this board, so none is copied.", stacklevel=2)


def plain(value: Any) -> Any:
    """The value as TOML can hold it."""
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, Path):
        return str(value)
    return value if isinstance(value, bool | int | float | str) else IN_PYTHON


def check_format(values: Mapping[str, Any]) -> None:
    if (version := values.get("format", FORMAT)) != FORMAT:
        raise UserError(f"The file has format {version}, and this appbench reads format {FORMAT}. Upgrade appbench.")


def _load(path: Path) -> Options:
    check_format(values := tomllib.loads(path.read_text(encoding="utf-8-sig")))
    return values


def stored_options(board: Board) -> Options:
    """Those of the board's latest command, with paths that lead from here. There are none if it has no file."""
    for name in ("experiment.toml", f"experiment-{board.record.id}.toml"):
        with suppress(FileNotFoundError, ValueError):
            if (stored := _load(board.folder / name)).get("board") == board.record.id:
                return map_paths(stored, lambda path: str((board.folder / path).resolve()))
    return {}


def _split(row: Options, shared: Options) -> tuple[Options, Options]:
    """In a row, empty text stands for an option that its command did not have."""
    options = shared | {key: value for key, value in row.items() if key not in ROW_KEYS}
    return {key: row[key] for key in ROW_KEYS if key in row}, {k: v for k, v in options.items() if v != ""}


def _differences(record: Any, base: Any) -> Options:
    return {name: value for name, value in asdict(record).items() if value != getattr(base, name)}
