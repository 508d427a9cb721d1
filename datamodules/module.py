"""The LightningDataModules: one implementation, and a name for each dataset."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from lightning.pytorch import LightningDataModule

from datamodules.batches import Events
from datamodules.event_log import EventLog, Ints
from datamodules.log_options import LogOptions
from datamodules.preparation import open_dataset, prepare
from datamodules.protocol import Protocol
from datamodules.schema import Schema
from datamodules.splits import Split, require_targets, split_log
from datamodules.storage import digest
from datamodules.views import Loader, Part

if TYPE_CHECKING:
    from datamodules.datasets.base import Dataset


class NextAppDataModule(LightningDataModule):
    """A dataset under a protocol and a split. It batches by the `view` of the model that the Trainer holds.

    Given an `EventLog`, it takes that as it is, protocol included, and needs no polars.
    """

    def __init__(
        self,
        source: "Dataset | EventLog",
        protocol: str | Protocol = "paper",
        split: str = "standard",
        fold: int = 0,
        split_seed: int = 0,
        train_on_all: bool = False,
    ) -> None:
        super().__init__()
        self.source, self.protocol, self.train_on_all = source, protocol, train_on_all
        self.split_name, self.fold, self.split_seed = split, fold, split_seed
        self.seed = 0
        """With the epoch, this decides the order of training batches."""
        self._parts: dict[tuple[str, torch.device], Part] = {}

    @cached_property
    def log(self) -> EventLog:
        return self.source if isinstance(self.source, EventLog) else prepare(self.source, self.protocol)

    @cached_property
    def split(self) -> Split:
        return split_log(self.log, self.split_name, self.fold, self.split_seed)

    @cached_property
    def schema(self) -> Schema:
        return Schema.of(self.log)

    @cached_property
    def events(self) -> Events:
        log = self.log
        columns = log.app, log.first, log.last, log.first + log.offset, log.place, log.depth
        return Events(*map(_tensor, columns))

    @cached_property
    def trained_users(self) -> np.typing.NDArray[np.bool_]:
        """[users] whether each has a training target. The others are unknown to models."""
        return np.bincount(self.log.user[self.split.train], minlength=len(self.log.users)) > 0

    def targets(self, part: str) -> Ints:
        """The rows of `train`, `val` or `test` targets, or of `train_events`."""
        targets: Ints = getattr(self.split, part)
        require_targets(self.log, self.split_name, {"val": "validation", "test": "test"}.get(part, "training"), targets)
        return targets

    def digest(self, part: str) -> str:
        """Identifies a part's targets and all that a model may read for them."""
        return digest(self.log.digest, self.targets(part), self.log.protocol.within_session)

    def part(self, name: str, device: torch.device | str = "cpu") -> Part:
        key = name, torch.device(device)
        if key not in self._parts:
            log, n_users = self.log, len(self.log.users)
            known = np.where(self.trained_users, np.arange(n_users), n_users)
            user, starts, known_user, targets = map(_tensor, (log.user, log.starts, known, self.targets(name)))
            part = Part(self.events, user, starts, known_user, targets, log.protocol.within_session, self.schema)
            self._parts[key] = part.to(key[1])
        return self._parts[key]

    def training_part(self, model: Any) -> str:
        """The name of the part that a model is fitted on."""
        return "train_events" if self.train_on_all or model.trains_on_all else "train"

    def setup(self, stage: str | None = None) -> None:
        _ = self.events, self.split

    def train_dataloader(self) -> Loader:
        trainer, model = self._attached()
        epoch = trainer.fit_loop.epoch_progress.current.processed  # unlike `current_epoch`, right after a resume too
        shuffle = torch.Generator().manual_seed(int(digest(self.seed, epoch)[:8], 16))
        return model.view.loader(self.part(self.training_part(model), model.device), shuffle)

    def val_dataloader(self) -> Loader:
        _, model = self._attached()
        return model.view.loader(self.part("val", model.device))

    def test_dataloader(self) -> Loader:
        _, model = self._attached()
        return model.view.loader(self.part("test", model.device))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # it was cut there

    def _attached(self) -> tuple[Any, Any]:
        if self.trainer is None:
            raise RuntimeError("Outside a Trainer, get batches from `model.view.loader(data.part(name))`.")
        return self.trainer, self.trainer.lightning_module


def _tensor(array: Ints) -> torch.Tensor:
    return torch.from_numpy(np.require(array, np.int64, "W"))


class _NamedDataModule(NextAppDataModule):
    dataset: ClassVar[str]

    def __init__(self, path: str | Path | None = None, **options: Any) -> None:
        super().__init__(open_dataset(self.dataset, path), **options)


class LSAppDataModule(_NamedDataModule):
    dataset = "lsapp"


class TsinghuaDataModule(_NamedDataModule):
    dataset = "tsinghua"


class UbiqLogDataModule(_NamedDataModule):
    dataset = "ubiqlog"


class DemoDataModule(_NamedDataModule):
    dataset = "demo"


class OwnLogDataModule(NextAppDataModule):
    """The user's own log: a file, a folder or a frame."""

    def __init__(self, log: Any, reading: LogOptions | None = None, **options: Any) -> None:
        super().__init__(open_dataset(None, log, reading), **options)
