"""A run folder: one trained model, what it cost, and how it did on each set of targets."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from appbench.results.outcomes import Outcomes
from appbench.results.stored import read_record, write_record
from datamodules.errors import UserError
from datamodules.storage import atomic


@dataclass(frozen=True)
class RunRecord:
    """`run.json`. It holds no event, user id or app name."""

    key: str
    model: str
    """The name that finds the model: a registered one, or `/path/file.py:Class`."""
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
    """`history` (a few words on how much it sees), `reads_user`, `reads_place`, `vocabulary_free`, `adaptation`."""
    remark: str
    """What the board should say beside this run, if anything."""
    params: int
    size_mb: float
    curve: list[dict[str, float]]
    """For each epoch, `loss` and the validation metrics. Empty for a model that does not train."""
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


@dataclass(frozen=True)
class Vocabulary:
    """`vocabulary.json`: the names behind the ids. Private to the user, so never published."""

    apps: list[str]
    users: list[str | None]
    """None for a user who was not in training, whom the model sees as unknown."""
    places: list[str]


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
    onnx_latency_p50_ms: float | None = None


@dataclass(frozen=True)
class Run:
    """A trial's folder holds only its record."""

    path: Path

    @property
    def exists(self) -> bool:
        return (self.path / "run.json").exists()

    @cached_property
    def record(self) -> RunRecord:
        if not self.exists:
            raise UserError(f"{self.path} holds no run.json. Run `appbench bench` again to remake the run.")
        return RunRecord(**read_record(self.path / "run.json"))

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(**read_record(self.path / "vocabulary.json"))

    @property
    def weights(self) -> bytes:
        return (self.path / "weights.pt").read_bytes()

    @property
    def costs(self) -> Costs | None:
        path = self.path / "costs.json"
        return Costs(**read_record(path)) if path.exists() else None

    def outcomes_path(self, targets: str) -> Path:
        return self.path / "outcomes" / f"{targets}.npz"

    def outcomes(self, targets: str) -> Outcomes:
        return Outcomes.load(self.outcomes_path(targets))

    def create(self, record: RunRecord, weights: bytes | None = None, vocabulary: Vocabulary | None = None) -> None:
        """Write the folder whole, or not at all."""
        with atomic(self.path) as scratch:
            write_record(scratch / "run.json", record)
            if weights is not None:
                (scratch / "weights.pt").write_bytes(weights)
                write_record(scratch / "vocabulary.json", vocabulary)

    def save_costs(self, costs: Costs) -> None:
        write_record(self.path / "costs.json", costs)
