"""Where results go, and which have gone. Reading this needs no wandb."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from appbench.tracking.pages import Page
from datamodules.storage import atomic, digest

OFFLINE = ""
"""The address of a page that is on disk only."""


@dataclass(frozen=True)
class Destination:
    project: str
    entity: str | None
    """None for the user's default."""

    @classmethod
    def of(cls, project: str | None, entity: str | None) -> Self:
        return cls(
            project or os.environ.get("WANDB_PROJECT") or "appbench", entity or os.environ.get("WANDB_ENTITY") or None
        )


@dataclass(frozen=True)
class Ledger:
    """A file for each logged page, so that commands which share a results folder need no lock."""

    folder: Path
    destination: Destination

    def address(self, page: Page) -> str | None:
        """The URL that shows the page, or `OFFLINE`. None if it has not been logged as it now is."""
        path = self._path(page)
        revision, _, address = (path.read_text(encoding="utf-8") if path.exists() else "").partition(" ")
        return address if revision == page.revision else None

    def note(self, page: Page, address: str) -> None:
        with atomic(self._path(page)) as scratch:
            scratch.write_text(f"{page.revision} {address}", encoding="utf-8")

    def _path(self, page: Page) -> Path:
        return self.folder / "wandb" / "logged" / digest(self.destination.project, self.destination.entity, page.id)
