"""From a dataset's name or path to its events, cached by content and settings."""

import copy
import inspect
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

from datamodules.errors import UserError, did_you_mean
from datamodules.event_log import EventLog
from datamodules.log_options import LogOptions
from datamodules.plug_ins import registered_in
from datamodules.protocol import Protocol, as_protocol
from datamodules.storage import cache_dir, digest
from datamodules.user_code import UserCode, split_reference

if TYPE_CHECKING:
    from datamodules.datasets.base import Dataset

DEFAULT_DATASET = "demo"


def registered_datasets() -> list[str]:
    return sorted(registered_in("appbench.datasets").names)


def open_dataset(
    name: "str | Dataset | type[Dataset] | None" = None, data: Any = None, options: LogOptions | None = None
) -> "Dataset":
    """A dataset by its name, as `file.py:Class`, or as a class or object, with its files at `data` if that is given.

    Alone, `data` is the user's own log: a path or a frame, read with `options`.
    """
    if name is None and data is not None:
        from datamodules.datasets.own_log import OwnLog

        own = OwnLog(data, options or LogOptions())
        own.named_by_user = True
        if own.name in registered_datasets():  # so that it never passes for the published dataset
            own.name = f"own {own.name}"
        return own

    return with_context(_open(name, data, options or LogOptions()), options or LogOptions())


def with_context(dataset: "Dataset", options: LogOptions) -> "Dataset":
    """The dataset, with the context columns that the options name, if any."""
    if options.context_columns:
        dataset = copy.copy(dataset)
        dataset.context = options.context_columns
    return dataset


def _open(name: Any, data: Any, options: LogOptions) -> "Dataset":
    from datamodules.datasets.base import Dataset

    found: Any = _find(name or DEFAULT_DATASET) if name is None or isinstance(name, str) else name
    is_class = inspect.isclass(found)
    if not issubclass(found if is_class else type(found), Dataset):
        raise UserError(f"{name} is not a subclass of datamodules.Dataset. Give a log of your own with --data.")
    if options.stated.keys() - {"context"}:
        raise UserError(f"Reading options describe your own log, and {found.name} has a fixed format. Drop them.")
    if not is_class:
        if data is not None:
            raise UserError("A dataset object knows where its files are. Drop `data`.")
        return found
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise UserError(f"The dataset {found.name} needs the method {', '.join(missing)}.")
    if data is None:
        return found()
    if "path" not in inspect.signature(found).parameters:
        raise UserError(f"The {found.name} dataset has no files. Drop --dataset to read your own log.")
    return found(path=Path(data).expanduser())


def _find(name: str) -> Any:
    if reference := split_reference(name):
        return UserCode.of_file(reference[0]).get(reference[1])
    if name not in (names := registered_datasets()):
        raise UserError(
            f"There is no dataset {name!r}.{did_you_mean(name, names)} "
            f"Choose from {', '.join(names)}, or give file.py:Class, or a log with --data."
        )
    return registered_in("appbench.datasets")[name].load()


def prepare(dataset: "Dataset", protocol: str | Protocol | None = None) -> EventLog:
    """The dataset's events under a protocol, by default its own.

    Built-in datasets are cached, with the code that reads them in the key. Others may read anything, so they are not.
    """
    from datamodules.cleaning import clean

    protocol = as_protocol(protocol or dataset.default_protocol)
    if not type(dataset).__module__.startswith("datamodules."):
        return clean(dataset, protocol)
    code = sorted(Path(__file__).parent.rglob("*.py"))
    key = digest(dataset.name, dataset.settings(), dataset.context, asdict(protocol), *dataset.files(), *code)
    path = cache_dir() / "prepared" / f"{key}.npz"
    if path.exists():
        try:
            return EventLog.load(path)
        except BadZipFile, EOFError, KeyError, ValueError:
            warnings.warn(f"The cached events of {dataset.name} were damaged, so they are read again.", stacklevel=2)
    log = clean(dataset, protocol)
    log.save(path)
    return log
