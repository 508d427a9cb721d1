"""A W&B project. The server says what it holds, so pages go once, from whichever machine."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote

import wandb

from appbench.tracking import client
from appbench.tracking.ledger import Destination
from appbench.tracking.pages import Page

_AT_ONCE = 4
_LOOKUP_SIZE = 100
_SETTLING_S = (0, 1, 2, 4)


class Server:
    """Needs `client.start` to have said `online`."""

    def __init__(self, destination: Destination) -> None:
        self._api: Any = wandb.Api(timeout=10)
        self._project = destination.project
        self._entity = str(destination.entity or self._api.settings["entity"] or self._api.default_entity)
        self._path = f"{self._entity}/{self._project}"
        self.url = f"{wandb.setup().settings.app_url}/{quote(self._path)}"

    def send(self, pages: Sequence[Page]) -> int:
        """Create or update the pages that the server lacks, and count them."""
        new = missing = self._missing(pages)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(self._upload, new))
        # wandb finishes a run without an error even if the server refused its figures.
        for pause in _SETTLING_S:
            time.sleep(pause)
            if not (missing := self._missing(missing)):
                return len(new)
        raise wandb.Error(f"{len(missing)} of {len(new)} runs did not arrive")

    def show(self, pages: Sequence[Page]) -> str:
        """Save the workspaces of a whole board's pages, and give the leaderboard's URL."""
        from appbench.tracking.workspace import save_workspaces

        return save_workspaces(pages, self._entity, self._project, self.url)

    def _upload(self, page: Page) -> None:
        limits = {"init_timeout": 20, "finish_timeout": 40, "finish_timeout_raises": True}
        client.write(page, Destination(self._project, self._entity), mode="online", resume="allow", **limits)

    def _missing(self, pages: Sequence[Page]) -> list[Page]:
        self._api.flush()
        held: dict[str, str | None] = {}
        for start in range(0, len(pages), _LOOKUP_SIZE):
            ids = [page.id for page in pages[start : start + _LOOKUP_SIZE]]
            runs = self._api.runs(self._path, {"name": {"$in": ids}}, per_page=_LOOKUP_SIZE, lazy=False)
            try:
                held |= {run.id: run.summary_metrics.get("revision") for run in runs if run.state == "finished"}
            except ValueError as error:
                if "Could not find project" not in str(error):  # the first run creates it
                    raise
        return [page for page in pages if held.get(page.id) != page.revision]
