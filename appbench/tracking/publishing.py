"""Sends a results folder to W&B. The runs are built from the run folders, so it can come from any machine."""

from collections.abc import Iterator
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from appbench.results.board import Board
from appbench.tracking.ledger import Destination, Ledger
from appbench.tracking.pages import board_pages, title
from appbench.tracking.tracker import describe
from datamodules.errors import UserError

_SWITCHED_OFF = "W&B is switched off. Unset APPBENCH_OFFLINE and WANDB_MODE, or run `wandb online`, to publish."
_LOGGED_OUT = "You are not logged in to W&B. Run `wandb login`, or set WANDB_API_KEY."


def publish(folder: Path, destination: Destination) -> Iterator[str]:
    """Send every board in the folder, and yield a line about each. This takes over the process's W&B session."""
    Board.open(folder)  # refuses a folder without results
    boards = [pages for id in Board.ids(folder) if (pages := board_pages(Board.open(folder, id)))]
    if not boards:
        raise UserError(f"{folder} holds no finished run. Run `appbench bench` first.")

    import wandb

    from appbench.tracking import client
    from appbench.tracking.server import Server

    ledger = Ledger(folder.absolute(), destination)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, chdir(Path.cwd()):  # to come back afterwards
        try:
            if (mode := client.start(Path(scratch))) != "online":
                raise UserError(_LOGGED_OUT if mode == "logged out" else _SWITCHED_OFF)
            server = Server(destination)
            for pages in boards:
                sent, url = server.send(pages), server.show(pages)
                with suppress(OSError):  # the folder may be read-only
                    for page in pages:
                        ledger.note(page, url)
                yield f"{title(pages[-1].config)}: sent {sent} runs, {len(pages) - sent} were there already. {url}"
        except UserError:
            raise
        except Exception as error:
            raise UserError(f"W&B failed ({describe(error)}). The same command sends what is missing.") from error
        finally:
            wandb.teardown()
