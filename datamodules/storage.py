"""Where cached files live, how content is identified, and how files appear whole or not at all."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from xxhash import xxh3_128


def cache_dir() -> Path:
    """The folder for downloads and prepared data: `APPBENCH_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("APPBENCH_CACHE") or user_cache_path("appbench"))


def digest(*things: object) -> str:
    """A short hash of the content of files, arrays and JSON values."""
    total = hashlib.sha256()
    for thing in things:
        if isinstance(thing, Path):
            with thing.open("rb") as file:  # every command hashes its data, which SHA-256 is slow at on older CPUs
                total.update(hashlib.file_digest(file, xxh3_128).digest())
        elif isinstance(thing, np.ndarray):
            total.update(hashlib.sha256(np.ascontiguousarray(thing).data).digest())
        else:
            total.update(hashlib.sha256(json.dumps(thing, sort_keys=True).encode()).digest())
    return total.hexdigest()[:16]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)
