"""The models and datasets that installed packages register, ours included."""

import sys
from functools import lru_cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path


def registered_in(group: str) -> EntryPoints:
    """A search reads every installed package's file, so it is repeated only once a folder of packages has changed."""
    folders = [folder for folder in map(Path, sys.path) if folder.exists()]
    return _search(group, tuple((folder, folder.stat().st_mtime_ns) for folder in folders))


@lru_cache(2)
def _search(group: str, _folders: object) -> EntryPoints:
    return entry_points(group=group)
