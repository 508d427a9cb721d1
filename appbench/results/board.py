"""Which runs stand on the leaderboard for one set of targets."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from appbench.results.outcomes import Outcomes
from appbench.results.run import Costs, Run
from appbench.results.stored import read_record, write_record
from datamodules.errors import UserError
from datamodules.storage import digest


@dataclass(frozen=True)
class Entry:
    """One row. Folders are relative to the results folder."""

    state: Literal["done", "failed", "skipped", "not applicable"]
    note: str = ""
    """Why, if it is not done."""
    card: str = ""
    runs: list[list[str]] = field(default_factory=list)
    """For each seed, a run for each fold."""
    trials: list[str] = field(default_factory=list)
    """In order; the first has the default settings."""


@dataclass(frozen=True)
class BoardRecord:
    """`boards/<id>.json`. Like a run's record, it holds no event, user id or app name."""

    targets: list[str]
    """The hash of each fold's targets."""
    part: str
    """`test` or `val`."""
    data: dict[str, Any]
    """The scored data, as `datamodules.summary.summarise` describes it."""
    entries: dict[str, Entry] = field(default_factory=dict)
    """By the label that the row shows."""

    @property
    def id(self) -> str:
        return digest(self.targets)


@dataclass(frozen=True)
class _Latest:
    board: str


@dataclass(frozen=True)
class Board:
    """A results folder keeps a board for each set of targets, so runs on different targets never share a table."""

    folder: Path
    record: BoardRecord

    @classmethod
    def open(cls, folder: Path, id: str | None = None) -> Self:
        """The board with this id, or the one that `bench` wrote last."""
        if not (folder / "latest.json").exists():
            raise UserError(f"{folder} holds no results. Give the --out folder of an `appbench bench` command.")
        id = id or _Latest(**read_record(folder / "latest.json")).board
        if id not in cls.ids(folder):
            raise UserError(f"{folder} has no board {id!r}. Its boards are: {', '.join(cls.ids(folder))}.")
        values = read_record(folder / "boards" / f"{id}.json")
        entries = {label: Entry(**entry) for label, entry in values.pop("entries").items()}
        return cls(folder, BoardRecord(**values, entries=entries))

    @staticmethod
    def ids(folder: Path) -> list[str]:
        return sorted(path.stem for path in folder.glob("boards/[!.]*.json"))

    def save(self) -> None:
        write_record(self.folder / "boards" / f"{self.record.id}.json", self.record)
        write_record(self.folder / "latest.json", _Latest(self.record.id))

    def runs(self, entry: Entry) -> list[list[Run]]:
        return [[Run(self.folder / run) for run in folds] for folds in entry.runs]

    def trials(self, entry: Entry) -> list[Run]:
        return [Run(self.folder / trial) for trial in entry.trials]

    def outcomes(self, entry: Entry) -> list[Outcomes]:
        """For each seed, the outcomes of all folds together."""
        return [
            Outcomes.pool([run.outcomes(targets) for run, targets in zip(folds, self.record.targets, strict=True)])
            for folds in self.runs(entry)
        ]

    def costs(self, entry: Entry) -> Costs | None:
        """Only a row's first run is profiled."""
        return self.runs(entry)[0][0].costs if entry.runs else None
