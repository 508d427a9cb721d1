"""Logs a board to W&B as it fills, and never gets in the benchmark's way."""

import os
import pickle
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from threading import Timer

from appbench.results.board import Board
from appbench.tracking.ledger import OFFLINE, Destination, Ledger
from appbench.tracking.pages import Page, board_pages, entry_pages

PATIENCE_S = 60.0
"""The longest that a benchmark waits for W&B. After that it goes on without."""


@dataclass(frozen=True)
class Reply:
    disabled: bool = False
    url: str = ""
    problem: str = ""
    ended: bool = False
    """Nothing more can be logged, even offline."""


def describe(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


class Tracker:
    """Online if the user is logged in, otherwise offline. No method raises: `status` tells what went wrong."""

    def __init__(self, project: str | None = None, entity: str | None = None) -> None:
        self._destination = Destination.of(project, entity)
        self._reply = Reply(disabled=os.environ.get("WANDB_MODE") == "disabled")
        self._worker: subprocess.Popen[bytes] | None = None
        self._ledger: Ledger | None = None
        self._pages: dict[str, Page] = {}

    def log_entry(self, board: Board, label: str) -> None:
        """Log a row's seeds and trials."""
        self._log(board, lambda: entry_pages(board, label))

    def log_summary(self, board: Board) -> None:
        """Log the leaderboard, and whatever of its rows is not logged yet."""
        self._log(board, lambda: board_pages(board))

    def close(self) -> None:
        """Wait for the uploads."""
        if worker := self._worker:
            with self._guarded():
                if not self._reply.ended:
                    self._ask(None)
            self._worker = None
            with suppress(OSError, subprocess.TimeoutExpired):
                worker.communicate(timeout=5)
            worker.kill()
            worker.wait()

    @property
    def status(self) -> str:
        """One line on where the runs are, final after `close`. Empty if W&B is disabled or there are no runs."""
        if self._reply.disabled or not (ledger := self._ledger):
            return ""
        publish = f"`appbench publish {shlex.quote(str(ledger.folder))}`"
        addresses = []
        with self._guarded():
            addresses = [ledger.address(page) for page in self._pages.values()]
        if self._reply.problem:
            return f"W&B failed ({self._reply.problem}). No result is lost: {publish} sends them."
        if OFFLINE in addresses:
            return f"W&B runs are offline in {ledger.folder / 'wandb'}; {publish} sends them."
        return f"W&B: {addresses[-1] or self._reply.url or 'sending'}" if addresses else ""

    def _log(self, board: Board, build: Callable[[], list[Page]]) -> None:
        if self._reply.disabled or self._reply.ended:
            return
        if (ledger := Ledger(board.folder, self._destination)) != self._ledger:
            self.close()
            self._ledger, self._pages = ledger, {}
        with self._guarded():
            pages = build()
            is_new = any(self._pages.get(page.id) != page and ledger.address(page) is None for page in pages)
            self._pages |= {page.id: page for page in pages}
            if is_new:
                self._ask(pages)

    def _ask(self, request: list[Page] | None) -> None:
        message = pickle.dumps(request)
        if (ledger := self._ledger) and not self._worker:
            message = pickle.dumps(replace(ledger, folder=ledger.folder.absolute())) + message
            self._worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "appbench.tracking.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        worker = self._worker
        assert worker and worker.stdin and worker.stdout
        deadline = Timer(PATIENCE_S, worker.kill)
        deadline.start()
        try:
            with suppress(BrokenPipeError):  # a worker that failed to start has left its reason
                worker.stdin.write(message)
                worker.stdin.flush()
            self._reply = pickle.load(worker.stdout)
        except EOFError:
            raise TimeoutError("it stopped answering") from None
        finally:
            deadline.cancel()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._reply = replace(self._reply, problem=describe(error), ended=True)
