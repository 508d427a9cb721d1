"""The one interface that every model implements."""

import inspect
from pathlib import Path
from typing import Any, ClassVar

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional as F

from appbench.modeling import config as configs
from appbench.modeling.metrics import RankingMetrics
from appbench.modeling.stream import BufferedStream, Stream
from datamodules.batches import Labels
from datamodules.errors import UserError
from datamodules.event_log import EventLog
from datamodules.schema import Schema
from datamodules.views import Part, View, WindowView


def cross_entropy(scores: Tensor, target: Tensor) -> Tensor:
    """The mean loss over the targets that were scored, which is those above `-inf`."""
    scored = scores.detach().gather(1, target[:, None])[:, 0] != -torch.inf
    floor = torch.finfo(scores.dtype).min / 2
    total = F.cross_entropy(scores.clamp(min=floor), target.where(scored, -100), reduction="sum")
    return total / scored.sum().clamp(min=1)


class NextAppModule(LightningModule):
    """Subclass this, nest a `Config`, and write `forward(batch) -> scores[targets, apps]`.

    The subclass's docstring is its card: what it is, its source, and where it departs from that.
    """

    Config: ClassVar[type[configs.Config]] = configs.WindowConfig
    config: Any

    reads_user: ClassVar[bool] = False
    reads_place: ClassVar[bool] = False
    vocabulary_free: ClassVar[bool] = False
    """It holds no weights sized by the catalogue, and takes the size from `batch.n_apps`."""
    adaptation: ClassVar[bool] = False
    """The published architecture could not be confirmed, or was made for another task."""
    trains_on_all: ClassVar[bool] = False
    """It must train on every event of the training part, not only on its targets."""
    gives_probabilities: ClassVar[bool] = True
    """The softmax of its scores is a probability."""
    cost: ClassVar[float] = 1.0
    """Rough training time, with MISApp's as 1. It only orders runs and estimates the time left."""
    assets: ClassVar[tuple[Path, ...]] = ()
    """Files, besides its source, that decide what the model does."""

    min_epochs: int = 0
    """Neither early stopping nor pruning ends training sooner."""
    max_epochs: int | None = None
    """For a recipe with a fixed length. It can only lower the budget's cap; 0 means no training."""

    def __init__(self, schema: Schema, config: Any) -> None:
        super().__init__()
        self.schema, self.config = schema, config
        self.metrics = RankingMetrics()

    @classmethod
    def card(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "")

    @classmethod
    def runs_on(cls, device: torch.device) -> bool:
        """Where this is false, the model runs on the CPU instead and its row says so."""
        return True

    @classmethod
    def unsuitable(cls, log: EventLog) -> str | None:
        """Why the model must not be scored on this data, if so."""
        return None

    @property
    def view(self) -> View:
        """How the model sees the data. A model that reads whole histories returns a `HistoryView`."""
        return WindowView(self.config.window, self.config.batch_size)

    @property
    def learns(self) -> bool:
        return self.max_epochs != 0 and any(weight.requires_grad for weight in self.parameters())

    def fit(self, train: Part) -> None:
        """Fit whatever needs no gradients, before training, from `train.targets` and the events before them.

        Keep the result in buffers or extra state, so that it is saved with the weights.
        """

    def remark(self) -> str:
        """What the board should say beside this model's row, once it is trained."""
        return ""

    def loss(self, batch: Any, labels: Labels) -> Tensor:
        return cross_entropy(self.score(batch, len(labels.app)), labels.app)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return torch.optim.Adam(self.parameters(), self.config.lr, weight_decay=self.config.weight_decay, fused=True)

    def stream(self, n_apps: int, user: int, within_session: bool) -> Stream:
        """A fresh state for predicting one user's apps event by event."""
        return BufferedStream(self, n_apps, user, within_session)

    def score(self, batch: Any, targets: int) -> Tensor:
        """`forward`, with its result checked."""
        scores = self(batch)
        if not (torch.is_tensor(scores) and scores.is_floating_point() and scores.shape == (targets, batch.n_apps)):
            got = f"{scores.dtype} {list(scores.shape)}" if torch.is_tensor(scores) else f"a {type(scores).__name__}"
            raise UserError(
                f"{type(self).__name__}.forward returned {got}, but must return floats of shape [targets, apps] = "
                f"[{targets}, {batch.n_apps}]: a row for each target, and no column for the unknown or padding id."
            )
        return scores

    def training_step(self, pair: tuple[Any, Labels], index: int) -> Tensor:
        return self.loss(*pair)

    def validation_step(self, pair: tuple[Any, Labels], index: int) -> None:
        batch, labels = pair
        self.metrics.update(self.score(batch, len(labels.app)), labels.app)

    def test_step(self, pair: tuple[Any, Labels], index: int) -> None:
        self.validation_step(pair, index)

    def on_validation_epoch_end(self) -> None:
        self._log_metrics("val")

    def on_test_epoch_end(self) -> None:
        self._log_metrics("test")

    def _log_metrics(self, part: str) -> None:
        self.log_dict({f"{part}/{name}": value for name, value in self.metrics.compute().items()})
        self.metrics.reset()
