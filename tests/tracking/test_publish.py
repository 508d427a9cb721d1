import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from appbench.cli import main
from appbench.tracking import Tracker


def publish(folder, *options):
    command = [sys.executable, "-m", "appbench", "publish", folder, *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def view(server, name):
    (found,) = (view for view in server.views if view["displayName"].startswith(f"{name}: demo (simulated)"))
    section = json.loads(found["spec"])["section"]
    panels = [panel for part in section["panelBankConfig"]["sections"] for panel in part["panels"]]
    (chosen,) = section["runSets"][0]["filters"]["filters"]
    return {server.runs[id]["displayName"].split(":")[0] for id in chosen["value"]}, panels


def test_publishing_again_from_elsewhere_sends_only_what_changed(board, server, logged_in, tmp_path):
    copy = shutil.copytree(board.folder, tmp_path / "copy")
    done = publish(board.folder, "--project", "phones", "--entity", "lab")
    assert (done.returncode, done.stderr) == (0, "")
    assert f"sent 6 runs, 0 were there already. {server.url}/lab/phones?nw=" in done.stdout
    runs = {run["displayName"]: run for run in server.runs.values()}
    assert runs["Net seed 0"]["summary"]["val_mrr5"] == 41

    shown, panels = view(server, "Leaderboard")
    assert shown == {"leaderboard", "mfu seed 0", "Net seed 0", "Net seed 1"}
    axes = [(panel["config"].get("xAxis"), panel["config"].get("yAxis")) for panel in panels]
    assert ("summary:latency_p50_ms", "summary:test_acc1") in axes
    for column in (column for panel in panels for column in panel["config"].get("columns", [])[1:]):
        assert column["accessor"].removeprefix("summary:") in runs["Net seed 0"]["summary"]
    shown, panels = view(server, "Tuning")
    assert shown == {"Net trial 0", "Net trial 1"}
    searched = [(column["accessor"], column.get("log")) for column in panels[-1]["config"]["columns"]]
    assert searched == [("config:tuning.value.Net.lr", True), ("summary:val_mrr5", None)]

    tracking = Tracker("phones", "lab")
    tracking.log_summary(board)
    tracking.close()
    assert tracking.status == f"W&B: {done.stdout.split()[-1]}"

    # Since then, one upload turns out to have been cut off, and a row was profiled on other hardware.
    first_step = runs["Net seed 1"]["history"][0]
    runs["Net seed 1"].update(state="crashed", history=[first_step], summary=first_step)
    first = board.runs(board.record.entries["mfu"])[0][0]
    replace(first, path=copy / first.path.relative_to(board.folder)).save_costs(replace(first.costs, hardware="gpu"))
    assert "sent 3 runs, 3 were there already" in publish(copy, "--project", "phones", "--entity", "lab").stdout
    assert (len(server.runs), len(server.views)) == (6, 2)
    assert runs["mfu seed 0"]["summary"]["profile_hardware"] == "gpu"
    assert "summary:latency_p50_ms" not in json.dumps(view(server, "Leaderboard")[1])  # hardware is never mixed
    for name in ("Net seed 0", "Net seed 1"):
        assert [row["epoch"] for row in runs[name]["history"]] == [1, 2, 3]


def test_figures_that_the_server_refuses_are_a_failure(board, server, logged_in):
    server.refuses = "/file_stream"
    done = publish(board.folder)
    assert done.returncode == 1
    assert done.stderr == "appbench: W&B failed (6 of 6 runs did not arrive). The same command sends what is missing.\n"


@pytest.mark.parametrize(("offline", "advice"), [("0", "wandb login"), ("1", "APPBENCH_OFFLINE")])
def test_publishing_needs_a_login_and_a_network(board, server, monkeypatch, offline, advice):
    monkeypatch.setenv("APPBENCH_OFFLINE", offline)
    done = publish(board.folder)
    assert (done.returncode, done.stderr.count("\n"), server.requests) == (1, 1, [])
    assert advice in done.stderr


def test_a_folder_without_results_is_refused(tmp_path, capsys):
    assert main(["publish", str(tmp_path)]) == 1
    assert "holds no results" in capsys.readouterr().err
