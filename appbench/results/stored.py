"""Records as JSON files that carry a format version."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from datamodules.errors import UserError
from datamodules.storage import atomic

FORMAT = 1
"""Covers every file of a results folder. A change raises it, and migrates the older formats in `read_record`."""


def write_record(path: Path, record: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps({"format": FORMAT, **asdict(record)}, indent=1) + "\n", encoding="utf-8")


def read_record(path: Path) -> dict[str, Any]:
    try:
        values: dict[str, Any] = json.loads(path.read_bytes())
        version = values.pop("format")
    except (ValueError, KeyError) as error:
        raise UserError(f"{path} is damaged, or not appbench's. Restore it, or move it away and run again.") from error
    if version > FORMAT:
        raise UserError(f"{path} has format {version}, and this appbench reads up to {FORMAT}. Upgrade appbench.")
    return values
