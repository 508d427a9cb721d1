"""One command at a time in a results folder."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

UNFINISHED = "unfinished"
"""The folder of the checkpoints from which interrupted runs go on."""


@contextmanager
def exclusive(folder: Path, say: Callable[[str], None]) -> Iterator[None]:
    """Hold the folder, and clear what a killed command left half written."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another command that is using {folder}")
        lock.acquire()
    try:
        for kind in ("runs", "trials", UNFINISHED):
            for path in [*folder.glob(f"{kind}/.partial-*")]:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        yield
    finally:
        lock.release()
