"""A run folder: one trained model, what it cost, and how it did on each set of targets."""

import shutil
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile, ZipFile

import numpy as np

from appbench.modeling.predictions import Predictions
from appbench.results.migrations import migrate_run
from appbench.results.stored import Damaged, read_record, write_record
from datamodules.storage import atomic, cache_dir, digest

_UNREADABLE = (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError, zlib.error)


@dataclass(frozen=True)
class RunRecord:
    """`run.json`. It holds no event, user id or app name."""

    key: str
    model: str
    """A registered name, `file.py:Class` with no folder, or the name of a class."""
    source: str
    """A hash of the model's code when it was trained."""
    config: dict[str, Any]
    seed: int
    dataset: str
    """The training data's title, which says so if it is simulated."""
    protocol: dict[str, Any]
    split: str
    fold: int
    n_train: int
    traits: dict[str, Any]
    """What the model declares of itself, its `track`, and the `inputs` that were seen to change its scores."""
    remark: str
    """What the board should say beside this run, if anything."""
    params: int
    size_mb: float
    curve: list[dict[str, float]]
    """For each epoch, `loss`, the validation metrics and whatever the model logs. Empty if it does not train."""
    best_epoch: int
    capped: bool
    """The cap on epochs ended training while it was still improving."""
    pruned: bool
    validation: dict[str, float]
    """The metrics of the weights that were kept."""
    train_s: float
    train_memory_mb: float
    """The board's `peak_memory_mb`. It is measured during training, so it is here and not among the `Costs`."""
    hardware: str
    """The device that trained it, with its number of threads."""
    versions: dict[str, str]
    n_val: int | None = None
    named_by_user: bool = False
    """`dataset` is the name of a user's file."""
    threads: int | None = None


@dataclass(frozen=True)
class Vocabulary:
    """`vocabulary.json`: the names behind the ids. Private to the user, so never published."""

    apps: list[str]
    users: list[str | None]
    """None for a user who was not in training, whom the model sees as unknown."""
    places: list[str]
    context: dict[str, list[str]] = field(default_factory=dict)
    reading: dict[str, Any] = field(default_factory=dict)
    """The options with which the user's own log was read."""

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls(**read_record(path)[1])
        except TypeError as error:
            raise Damaged(path) from error


@dataclass(frozen=True)
class Costs:
    """`costs.json`, measured with no other run under way."""

    hardware: str
    latency_p50_ms: float
    """From one new event to the scores, state update included."""
    latency_p95_ms: float
    batch_p50_ms: float
    """For 512 predictions at once."""
    batch_p95_ms: float
    inference_memory_mb: float
    """For those 512 too."""
    onnx_latency_p50_ms: float | None = None
    prediction_memory_mb: float | None = None
    """The weights, one user's state, and the peak that one new event and its scores allocate."""
    state_bytes: int | None = None
    """What a stream keeps about one user."""


@dataclass(frozen=True)
class Run:
    """A trial's folder holds only its record."""

    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / "run.json").exists()

    @cached_property
    def record(self) -> RunRecord:
        try:
            return RunRecord(**migrate_run(*read_record(self.path / "run.json")))
        except (KeyError, TypeError) as error:
            raise Damaged(self.path / "run.json") from error

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.path / "vocabulary.json")

    @property
    def weights(self) -> bytes:
        try:
            return (self.path / "weights.pt").read_bytes()
        except FileNotFoundError as error:
            raise Damaged(self.path / "weights.pt") from error

    @property
    def costs(self) -> Costs | None:
        """None until they are measured, or if they must be measured again."""
        try:
            return Costs(**read_record(self.path / "costs.json")[1])
        except Damaged, TypeError:
            return None

    def predictions_path(self, targets: str) -> Path:
        former = self.path / "outcomes" / f"{targets}.npz"  # results format 1
        return former if former.exists() else self.path / "predictions" / f"{targets}.npz"

    def predictions(self, targets: str) -> Predictions:
        return load_predictions(self.predictions_path(targets))

    def check(self, is_trial: bool = False) -> None:
        """Raise `Damaged` unless the trained model is here, whole."""
        _ = self.record
        if not is_trial:
            _ = self.vocabulary
            check_archive(self.path / "weights.pt")

    def create(self, record: RunRecord, weights: bytes | None = None, vocabulary: Vocabulary | None = None) -> None:
        """Write the folder whole, in place of any remains of it, or not at all."""
        with atomic(self.path) as scratch:
            write_record(scratch / "run.json", record)
            if weights is not None:
                (scratch / "weights.pt").write_bytes(weights)
                write_record(scratch / "vocabulary.json", vocabulary)
            if self.path.exists():
                shutil.rmtree(self.path)

    def save_predictions(self, targets: str, predictions: Predictions, signals: str = "") -> None:
        """`signals` is a hash of the scored log's, which a model may read although `targets` does not cover them."""
        with atomic(self.predictions_path(targets)) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, signals=[signals], **predictions.arrays())

    def signals_read(self, targets: str) -> str:
        with np.load(self.predictions_path(targets)) as stored:
            return str(stored["signals"][0]) if "signals" in stored else ""

    def save_costs(self, costs: Costs) -> None:
        write_record(self.path / "costs.json", costs)


def load_predictions(path: Path, without: tuple[str, ...] = ()) -> Predictions:
    """`without` names arrays that need not be unpacked."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return Predictions.from_arrays({name: stored[name] for name in stored if name not in (*without, "signals")})
    except _UNREADABLE as error:
        raise Damaged(path) from error


def check_archive(path: Path) -> None:
    """Weights, checkpoints and predictions are all zip files, whose checksums show any damage.

    The cache folder has a mark for each content that has passed, so that it is unpacked only once.
    """
    try:
        mark = cache_dir() / "checked" / digest(path)
        with suppress(OSError):
            if mark.exists():
                return
        with ZipFile(path) as archive:
            if archive.testzip():
                raise Damaged(path)
    except _UNREADABLE as error:
        raise Damaged(path) from error
    with suppress(OSError), atomic(mark) as scratch:
        scratch.touch()
