"""The dataset that stands for a user's own log."""

from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from datamodules.datasets.base import Dataset, Records
from datamodules.datasets.own_log.files import open_files, paths_of, split_name
from datamodules.datasets.own_log.gather import Gatherer
from datamodules.datasets.own_log.ledger import Ledger
from datamodules.datasets.own_log.records import to_records
from datamodules.datasets.own_log.tables import file_tables, frame_table
from datamodules.log_options import LogOptions
from datamodules.storage import digest


class OwnLog(Dataset):
    """A file, a folder or archive of files, or a polars or pandas frame."""

    def __init__(self, source: Any, options: LogOptions = LogOptions()) -> None:  # noqa: B008
        self.source = Path(source).expanduser() if isinstance(source, str | Path) else source
        self.options = options
        self.name = split_name(self.source.absolute().name)[0] if isinstance(self.source, Path) else "frame"

    def files(self) -> list[Path]:
        return paths_of(self.source) if isinstance(self.source, Path) else []

    def settings(self) -> dict[str, Any]:
        if isinstance(self.source, Path):
            # Names tell formats and, in a folder, users.
            root = self.source if self.source.is_dir() else self.source.parent
            return asdict(self.options) | {"files": [path.relative_to(root).as_posix() for path in self.files()]}
        table = frame_table(self.source)
        content = digest(table.header, pl.__version__, *(batch.hash_rows().to_numpy() for batch in table.batches))
        return asdict(self.options) | {"frame": content}

    def read(self, launches_only: bool) -> Records:
        ledger = Ledger(self.options.skip_bad_rows)
        gatherer = Gatherer(self.options, ledger)
        with ExitStack() as stack:  # an archive stays open until the end, for the line numbers of bad rows
            if isinstance(self.source, Path):
                files = open_files(self.source, stack)
                for file in files:
                    owner = split_name(file.name)[0] if len(files) > 1 or self.source.is_dir() else None
                    with file_tables(file, self.options) as tables:
                        gatherer.add(tables, owner)
            else:
                gatherer.add([frame_table(self.source)], None)
            return to_records(gatherer.finish(), ledger, self.options, launches_only)
