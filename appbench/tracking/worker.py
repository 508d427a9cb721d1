"""The process in which a `Tracker` keeps wandb, so that no hang or crash there can reach a benchmark.

It reads pickled requests from its input until it reads None, and answers each with a `Reply`.
"""

import os
import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from appbench.tracking import client
from appbench.tracking.ledger import OFFLINE, Ledger
from appbench.tracking.pages import Page
from appbench.tracking.server import Server
from appbench.tracking.tracker import Reply, describe


class Worker:
    """Uploads run behind the benchmark. Offline runs are written at once, so that they disturb no timing."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.problem = ledger, ""
        self.mode = client.start(ledger.folder)
        self.uploads = ThreadPoolExecutor(1)
        self.server: Server | None = None

    @property
    def reply(self) -> Reply:
        return Reply(self.mode == "disabled", self.server.url if self.server else "", self.problem)

    def log(self, pages: list[Page]) -> None:
        if self.mode == "online":
            self.uploads.submit(self._upload, pages)
        elif self.mode != "disabled":
            self._keep(pages)

    def _upload(self, pages: list[Page]) -> None:
        """After one failure the server is left alone."""
        if not self.problem:
            try:
                self.server = self.server or Server(self.ledger.destination)
                self.server.send(pages)
                address = self.server.show(pages) if pages[-1].table else self.server.url
                for page in pages:
                    self.ledger.note(page, address)
                return
            except Exception as error:
                self.problem = describe(error)
        self._keep(pages)

    def _keep(self, pages: list[Page]) -> None:
        for page in pages:
            if self.ledger.address(page) is None:
                client.write_offline(page, self.ledger.destination, self.ledger.folder)
                self.ledger.note(page, OFFLINE)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C waits for no upload
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # whatever wandb prints stays out of the replies
    try:
        worker = Worker(pickle.load(requests))
        while (pages := pickle.load(requests)) is not None:
            worker.log(pages)
            pickle.dump(worker.reply, replies)
        worker.uploads.shutdown()
        pickle.dump(worker.reply, replies)
    except Exception as error:
        pickle.dump(Reply(problem=describe(error), ended=True), replies)


if __name__ == "__main__":
    main()
