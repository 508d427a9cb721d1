"""Real processes: parallel runs, kills, interrupts and a full disk."""

import errno
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

MINE = "my_model.py:MyModel"
WORK = ["--models", f"markov,{MINE}", "--seeds", "2", "--trials", "3", "--threads", "1"]
COMMAND = [sys.executable, "-m", "appbench", "bench", "--data", "log.csv", "--protocol", "launch", "--epochs", "2"]

DIES_ONCE = """
import os, pathlib, signal
from my_model import MyModel

class DiesOnce(MyModel):
    def fit(self, train):
        mark = pathlib.Path({mark!r})
        if not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
"""

STAGED = """
from pathlib import Path
from my_model import MyModel

class Short(MyModel):
    cost = 1

    def fit(self, train):
        Path(type(self).__name__).write_text(str(len(list(Path("out").glob("runs/*/predictions/*.npz")))))

class Long(Short):
    cost = 2

class Longest(Short):
    cost = 3
"""


def metrics(rows):
    return {
        model.rpartition(":")[2]: [row[name] for name in ("acc@1", "acc@5", "mrr@5")] for model, row in rows.items()
    }


def start(*arguments):
    return subprocess.Popen(
        [*COMMAND, *WORK, "--out", "out", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def wait_until(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.01)


def test_kills_and_interrupts_lose_and_repeat_nothing(bench, stamps):
    expected, finished, pauses = bench(*WORK, out="whole"), {}, random.Random(0)
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        process = start()
        wait_until(lambda known=finished: len(stamps()) > len(known) + 1, process)
        time.sleep(pauses.uniform(0, 0.05))
        process.send_signal(number)
        assert b"Traceback" not in process.communicate()[1]
        assert finished.items() <= stamps().items()
        finished = stamps()
    assert metrics(bench(*WORK)) == metrics(expected)
    assert finished.items() <= stamps().items()
    assert stamps().keys() == stamps("whole").keys()


def test_a_full_disk_stops_the_command_and_loses_nothing(bench, stamps, monkeypatch, capsys):
    expected, write = bench(*WORK, out="whole"), Path.write_bytes

    def fill_up(path, content):
        if "MyModel" in str(path):
            write(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        assert bench(*WORK, status=1).keys() == {"markov"}
    assert "No space left" in capsys.readouterr().err
    finished = stamps()
    assert metrics(bench(*WORK)) == metrics(expected)
    assert finished.items() <= stamps().items()


def test_two_commands_share_a_folder(bench, project, stamps):
    other = start()
    wait_until(stamps, other)
    rows = bench("--models", "mfu")
    other.communicate()
    assert other.returncode == 0
    assert rows.keys() == {"markov", MINE, "mfu"}


def test_local_jobs_equal_a_serial_run_and_survive_a_killed_worker(bench, project):
    expected = metrics(bench(*WORK, out="serial"))
    (project / "dies.py").write_text(DIES_ONCE.format(mark=str(project / "died")))
    rows = bench(*WORK, "--models", f"markov,{MINE},dies.py:DiesOnce", "--jobs", "2")
    assert (project / "died").exists()
    assert metrics(rows) == expected | {"DiesOnce": expected["MyModel"]}
    assert all(row["latency_p50_ms"] > 0 for row in rows.values())


def test_a_cluster_equals_a_serial_run_and_survives_a_killed_worker(bench, project, tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    expected = metrics(bench(*WORK, out="serial"))
    elsewhere = tmp_path_factory.mktemp("workers")
    # Workers must use the copy that they were sent, as if they could not see the user's disk.
    check = f"        assert not __file__.startswith({str(project)!r})\n"
    (project / "dies.py").write_text(DIES_ONCE.format(mark=str(project / "died")) + check)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(elsewhere)}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        rows = bench(*WORK, "--models", "markov,dies.py:DiesOnce", "--cluster", cluster.scheduler_address)
    assert (project / "died").exists()
    assert metrics(rows) == {"markov": expected["markov"], "DiesOnce": expected["MyModel"]}


def test_parallel_rows_are_scored_before_later_ones_start(bench, project):
    (project / "staged.py").write_text(STAGED)
    bench("--models", "staged.py:Short,staged.py:Long,staged.py:Longest", "--jobs", "2")
    assert int((project / "Short").read_text()) >= 1
