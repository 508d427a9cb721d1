"""Fetch a public dataset's files into the cache, whole and verified or not at all."""

import os
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from datamodules.errors import UserError
from datamodules.storage import atomic, cache_dir

TIMEOUT = 30  # seconds of silence


def fetch(url: str, dataset: str, is_intact: Callable[[Path], object]) -> Path:
    """The cached copy of `url`. A new download is kept only if `is_intact` returns something true."""
    path = cache_dir() / "downloads" / dataset / unquote(url.rpartition("/")[2])
    if path.is_file():
        return path
    by_hand = f"Get {url} and put it at {path}, or give its location with --data."
    if os.environ.get("APPBENCH_OFFLINE", "") not in ("", "0"):
        raise UserError(f"{path.name} is not in the cache, and APPBENCH_OFFLINE forbids downloads.\n{by_hand}")

    import requests

    try:
        with atomic(path) as scratch:
            _transfer(url, scratch, path.name)
            if not is_intact(scratch):
                raise UserError
    except requests.HTTPError as error:
        cause = str(error).partition(" for url")[0]  # such as "404 Client Error: Not Found"
    except requests.exceptions.ChunkedEncodingError:
        cause = "the transfer was cut off"
    except requests.exceptions.SSLError:
        cause = "the server's certificate could not be verified"
    except requests.RequestException:
        cause = "the server could not be reached, or stopped answering"
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Set APPBENCH_CACHE to another folder.") from error
    except UserError:
        cause = "what arrived is not that file (cut off, or an error page)"
    else:
        return path
    raise UserError(f"Could not download {path.name}: {cause}.\n{by_hand}")


def _transfer(url: str, path: Path, label: str) -> None:
    import requests
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

    with requests.get(url, headers={"Accept-Encoding": "identity"}, stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        columns = "{task.description}", BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
        with path.open("wb") as file, Progress(*columns, console=Console(stderr=True)) as progress:
            task = progress.add_task(label, total=int(response.headers.get("Content-Length", 0)) or None)
            for chunk in response.iter_content(1 << 16):
                progress.advance(task, file.write(chunk))
