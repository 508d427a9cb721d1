"""From a dataset's name or path to its events, cached by content and settings."""

from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.errors import UserError
from datamodules.event_log import EventLog
from datamodules.log_options import LogOptions
from datamodules.protocol import Protocol, as_protocol
from datamodules.storage import cache_dir, digest

if TYPE_CHECKING:
    from datamodules.datasets.base import Dataset

DATASETS = {"lsapp": "LSApp", "tsinghua": "Tsinghua", "ubiqlog": "UbiqLog", "demo": "Demo"}


def open_dataset(name: str | None = None, data: Any = None, options: LogOptions | None = None) -> "Dataset":
    """The named dataset, with its files at `data` if given. Alone, `data` is the user's own log: a path or a frame."""
    if name is None and data is not None:
        from datamodules.datasets.own_log import OwnLog

        own = OwnLog(data, options or LogOptions())
        if own.name in DATASETS:  # so that it never passes for the published dataset
            own.name = f"own {own.name}"
        return own
    name = name or "demo"
    if name not in DATASETS:
        raise UserError(f"There is no dataset {name!r}. Choose from {', '.join(DATASETS)}, or give a log with --data.")
    if options not in (None, LogOptions()):
        raise UserError(f"Column and format options describe your own log, and {name} has a fixed format. Drop them.")
    if name == "demo" and data is not None:
        raise UserError("The demo dataset is simulated and has no files. Drop --dataset to read your own log.")
    dataset = getattr(import_module(f"datamodules.datasets.{name}"), DATASETS[name])
    return dataset() if data is None else dataset(Path(data).expanduser())


def prepare(dataset: "Dataset", protocol: str | Protocol = "paper") -> EventLog:
    """The dataset's events under a protocol. The code that makes them is part of the cache key."""
    from datamodules.cleaning import clean

    protocol = as_protocol(protocol)
    code = sorted(Path(__file__).parent.rglob("*.py"))
    key = digest(dataset.name, dataset.settings(), asdict(protocol), *dataset.files(), *code)
    path = cache_dir() / "prepared" / f"{key}.npz"
    if path.exists():
        return EventLog.load(path)
    log = clean(dataset, protocol)
    log.save(path)
    return log
