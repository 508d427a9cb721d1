import shutil
import signal
from functools import partial
from pathlib import Path

import polars as pl
import pytest

from appbench.benchmark import tasks
from appbench.cli import main
from appbench.testing import planted_log


def write_log(path, seed=0, prefix=""):
    log = planted_log(seed=seed)
    users, apps = [log.users[user] for user in log.user], [prefix + log.apps[app] for app in log.app]
    pl.DataFrame({"user": users, "timestamp": log.first, "app": apps}).write_csv(path)


@pytest.fixture(autouse=True)
def _interruptible():
    """A shell's background job ignores Ctrl-C, and so would the commands that these tests start."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _brief_profiling(monkeypatch):
    """Latencies from a few calls, which is enough where no test reads how long they took."""
    monkeypatch.setattr(tasks, "measure_costs", partial(tasks.measure_costs, seconds=0))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's folder, with two logs and the guide's model."""
    monkeypatch.chdir(tmp_path)
    write_log("log.csv")
    write_log("other.csv", seed=1, prefix="other ")
    shutil.copy(Path(__file__).parents[2] / "docs/examples/my_model.py", tmp_path)
    return tmp_path


@pytest.fixture
def bench(project):
    """Runs `appbench bench` on the project's log, and returns the rows of its CSV by model."""

    def run(*arguments, out="out", status=0):
        defaults = ["--data", "log.csv", "--protocol", "launch", "--epochs", "2", "--out", out]
        assert main(["bench", *defaults, *arguments]) == status
        path = Path(out, "leaderboard.csv")
        return {row["model"]: row for row in pl.read_csv(path).iter_rows(named=True)} if path.exists() else None

    return run


@pytest.fixture
def stamps(project):
    """When each run and trial was written, by folder."""
    return lambda out="out": {
        str(path.parent.relative_to(project / out)): path.stat().st_mtime_ns
        for path in (project / out).glob("*/[!.]*/run.json")
    }
