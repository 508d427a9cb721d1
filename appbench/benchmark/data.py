"""The data of a request: what is trained on, what is scored, and where the results go."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from appbench.benchmark.request import Request
from appbench.results.board import Board
from appbench.results.run import Vocabulary
from appbench.results.stored import Damaged
from datamodules.context import check_context
from datamodules.errors import UserError
from datamodules.event_log import EventLog
from datamodules.log_options import LogOptions
from datamodules.preparation import DEFAULT_DATASET, open_dataset, prepare, registered_datasets
from datamodules.protocol import as_protocol
from datamodules.splits import Split, split_log, targets_digest, targets_of
from datamodules.storage import digest

if TYPE_CHECKING:
    from datamodules.module import NextAppDataModule

CHANCE_OVERLAP = 0.001
"""The share of targets that two unrelated logs may have in common."""


@dataclass(frozen=True)
class Source:
    """A prepared log, and where it came from."""

    log: EventLog
    dataset: Any = None
    data: Any = None
    reading: LogOptions = LogOptions()  # noqa: RUF009

    def __getstate__(self) -> dict[str, Any]:
        return {"log": self.log}  # all that a task needs

    @property
    def path(self) -> Path | None:
        """Of a user's own log."""
        is_own_file = self.dataset is None and isinstance(self.data, str | Path)
        return Path(self.data).expanduser().resolve() if is_own_file else None

    @property
    def as_test_on(self) -> Any:
        """The value of `test_on` that names it."""
        if self.dataset is None:
            return DEFAULT_DATASET if self.data is None else self.data
        return self.dataset if self.data is None else f"{self.dataset}:{self.data}"

    def named(self, name: str) -> Source:
        return replace(self, log=replace(self.log, name=name, named_by_user=True))

    def vocabulary(self, users: list[str | None] | None = None) -> Vocabulary:
        log = self.log
        return Vocabulary(log.apps, users or [*log.users], log.places, log.context_names, self.reading.stated)


@dataclass(frozen=True)
class DataSpec:
    """One fold of one log."""

    source: Source
    split_name: str = "standard"
    fold: int = 0
    split_seed: int = 0
    train_on_all: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "split"}

    @property
    def log(self) -> EventLog:
        return self.source.log

    @cached_property
    def split(self) -> Split:
        return split_log(self.log, self.split_name, self.fold, self.split_seed)

    @property
    def key(self) -> str:
        options = self.split_name, self.fold, self.split_seed, self.train_on_all
        return digest(self.log.digest, self.log.signals.digest, asdict(self.log.protocol), options)

    def targets(self, part: str) -> str:
        """The hash of a part's targets. An empty part is refused."""
        return targets_digest(self.log, self.split, part)

    def module(self) -> NextAppDataModule:
        """A new one each time, with tensors of its own, so that no model can change another's data."""
        from datamodules.module import NextAppDataModule

        return NextAppDataModule(self.log, None, self.split_name, self.fold, self.split_seed, self.train_on_all)


def read_sources(request: Request) -> tuple[Source, Source]:
    """What is trained on and what is scored: the same, unless there is `test_on`."""
    if not request.test_on:
        source = _read(request, request.dataset, request.data, request.log_options)
        return (source := source.named(request.title) if request.title else source), source
    other = _name_and_path(request.test_on)
    # Reading options are for whichever of the two are the user's own logs.
    is_own, other_is_own = request.dataset is None and request.data is not None, other[0] is None
    trained = _read(request, request.dataset, request.data, request.log_options if is_own or not other_is_own else None)
    scored = _read(
        replace(request, protocol=trained.log.protocol), *other, request.log_options if other_is_own else None
    )
    if trained.log.name == scored.log.name and trained.path and scored.path:
        pairs = zip(_names(trained), _names(scored), strict=False)
        one, two = next(((one, two) for one, two in pairs if one != two), (trained.log.name, scored.log.name))
        trained, scored = trained.named(one), scored.named(two)
    return trained, scored.named(request.title) if request.title else scored


def _read(request: Request, name: Any, data: Any, reading: LogOptions | None) -> Source:
    reading = reading or LogOptions(context=request.log_options.context)
    dataset = open_dataset(name, data, reading)
    protocol = replace(as_protocol(request.protocol or dataset.default_protocol), **request.protocol_changes)
    return Source(check_context(prepare(dataset, protocol)), name, data, reading)


def _name_and_path(other: Any) -> tuple[Any, Any]:
    """`NAME`, `NAME:PATH`, `file.py:Class`, a dataset, or the path of the user's own log."""
    if not isinstance(other, str | Path):
        return other, None
    name, _, path = str(other).partition(":")
    if name in registered_datasets():
        return name, path or None
    return (str(other), None) if ".py:" in str(other) else (None, other)


def folds_of(request: Request, trained_on: Source, scored_on: Source) -> list[tuple[DataSpec, DataSpec]]:
    """For each fold, what is trained on and what is scored."""
    seed = request.split_seed if request.split == "cold" else 0
    trained = [DataSpec(trained_on, request.split, f, seed, request.train_on == "all") for f in range(request.folds)]
    for spec in trained:
        for part in ("train", "val"):
            spec.targets(part)  # refuses an empty part now, not once for each model
    if scored_on is trained_on:
        return [(spec, spec) for spec in trained]
    scored = DataSpec(scored_on, train_on_all=request.train_on == "all")
    _refuse_overlap(trained[0], scored, request.eval)
    return [(trained[0], scored)]


def _refuse_overlap(trained: DataSpec, scored: DataSpec, part: str) -> None:
    if trained.log.digest == scored.log.digest:
        raise UserError("--test-on names the data that is being trained on. Name other data, or drop it.")
    seen = trained.log.fingerprints()[np.concatenate([trained.split.train_rows, trained.split.val])]
    targets = targets_of(scored.log, scored.split, part)
    is_seen = np.isin(scored.log.fingerprints(), seen)
    # One launch can coincide with a stranger's. Three in a row do not.
    repeated = int((is_seen[targets] & is_seen[targets - 1] & is_seen[np.maximum(targets - 2, 0)]).sum())
    if repeated > CHANCE_OVERLAP * len(targets):
        raise UserError(
            f"{repeated:,} of the {len(targets):,} targets of --test-on are among the events being trained on: "
            "one log repeats part of the other. Name data with other events."
        )


def choose_folder(request: Request, scored_on: Source) -> tuple[Path, Source]:
    """The results folder. A log whose name another log has there already is told apart by the folder that it is in."""
    log, split = scored_on.log, "standard" if request.test_on else request.split
    for name in [log.name] if request.title else _names(scored_on):
        default = re.sub(r"[^\w.-]+", "-", f"{name} {log.protocol.name} {split}")
        out = Path(request.out or Path("results", f"{default}-val" if request.eval == "val" else default)).expanduser()
        if not any(_is_namesake(data, name, origin(scored_on, out)) for data in _boards_data(out)):
            break
    return out, scored_on if name == log.name else scored_on.named(name)


def origin(source: Source, out: Path) -> dict[str, str]:
    """Hashes of where a log is and of what it holds, which a board keeps in order to know the log again."""
    return {"location": location(source.path, out), "content": source.log.digest}


def location(path: Path | None, out: Path) -> str:
    """A hash that stays the same when a project moves with its results."""
    return digest(relative(path, out)) if path else ""


def relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    except ValueError:  # on another drive
        return path.resolve().as_posix()


def with_folders(name: str, path: Path | None) -> list[str]:
    """`log`, `feb/log`, `2026/feb/log` and so on."""
    folders = path.parent.parts[1:] if path else ()
    return ["/".join([*folders[len(folders) - depth :], name]) for depth in range(len(folders) + 1)]


def _names(source: Source) -> list[str]:
    return with_folders(source.log.name, source.path)


def _boards_data(folder: Path) -> Iterator[dict[str, Any]]:
    for id in Board.ids(folder):
        with suppress(Damaged):
            yield Board.open(folder, id).record.data


def _is_namesake(data: dict[str, Any], name: str, ours: dict[str, str]) -> bool:
    theirs = data.get("origin", ours)
    return data["dataset"] == name and all(theirs[key] != ours[key] for key in ours)
