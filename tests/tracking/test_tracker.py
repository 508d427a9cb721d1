import json
import shutil
import socket
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from wandb.proto.wandb_internal_pb2 import Record

from appbench.results.board import Board
from appbench.tracking import Tracker, tracker
from appbench.tracking.pages import board_pages, entry_pages


def track(board, project=None):
    tracking = Tracker(project, None)
    for label in board.record.entries:
        tracking.log_entry(board, label)
    tracking.log_summary(board)
    tracking.close()
    return tracking.status


def records(path):
    """A .wandb file is a 7-byte header, then LevelDB's log format: chunks that never cross a 32 KiB block."""
    data, at, pending = path.read_bytes(), 7, b""
    while at < len(data):
        _, size, kind = struct.unpack_from("<IHB", data, at)
        pending += data[at + 7 : (at := at + 7 + size)]
        if kind in (1, 4):  # a whole record, or its last chunk
            yield Record.FromString(pending)
            pending = b""
        if (left := -at % 32768) < 7:
            at += left


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def offline_runs(board):
    runs = {}
    for path in board.folder.glob("wandb/offline-run-*/*.wandb"):
        log = list(records(path))
        run = next(record.run for record in log if record.HasField("run"))
        assert run.display_name not in runs
        runs[run.display_name] = {
            "run": run,
            "kinds": {record.WhichOneof("record_type") for record in log},
            "config": values(run.config.update),
            "summary": values(item for record in log for item in record.summary.update),
            "history": [values(record.history.item) for record in log if record.HasField("history")],
            "folder": path.parent,
        }
    return runs


def test_logged_out_runs_are_offline_silent_and_logged_once(board, server, capfd, monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_SWEEP_ID", "another")
    status = track(board, "phones")
    assert f"offline in {board.folder / 'wandb'}" in status
    assert f"appbench publish '{board.folder}'" in status
    assert server.requests == []
    assert capfd.readouterr() == ("", "")
    assert list((tmp_path / "home").iterdir()) == []

    runs = offline_runs(board)
    summary = runs.pop("leaderboard: demo (simulated), paper protocol, cold split, test part")
    assert set(runs) == {"mfu seed 0", "Net seed 0", "Net seed 1", "Net trial 0", "Net trial 1"}
    final, trial = runs["Net seed 0"], runs["Net trial 1"]
    assert final["summary"]["test_acc1"] == 100 * 3 / 8  # pooled: the mean of the folds' scores would be 58.3
    assert final["summary"]["test_mrr5"] == 100 * 4 / 8
    assert final["summary"]["val_mrr5"] == 41  # the kept weights', not the last epoch's
    assert (final["summary"]["latency_p50_ms"], final["summary"]["train_s"]) == (0.5, 1.5)
    assert [(row["epoch"], row["val_mrr5"]) for row in final["history"]] == [(1, 10), (2, 40), (3, 20)]
    assert final["config"]["settings"].items() >= {"lr": 0.01, "pooling": "mean"}.items()
    assert not any(name.startswith("test") for name in trial["summary"])
    assert {"trial", "pruned"} <= set(trial["run"].tags)
    assert (final["run"].job_type, trial["run"].job_type) == ("final", "trial")
    assert runs["Net seed 1"]["run"].run_group == final["run"].run_group != trial["run"].run_group
    for run in [summary, *runs.values()]:
        assert (run["run"].project, run["run"].host, run["run"].sweep_id) == ("phones", "", "")
        assert "simulated" in run["run"].tags
        assert not run["kinds"] & {"output", "output_raw", "stats"}
        assert "secret" not in json.dumps([run["config"], run["summary"], run["history"]])

    table = json.loads(next(summary["folder"].glob("files/media/table/leaderboard_*")).read_text())
    rows = [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]
    assert [(row["model"], row["acc@1"]) for row in rows] == [("Net", 50), ("mfu", 12.5), ("broken", None)]
    assert summary["summary"]["best_model"] == "Net"
    assert len(list(summary["folder"].glob("files/media/table/chart_*"))) == 4

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", None)
        assert track(board, "phones") == status

    first = board.runs(board.record.entries["mfu"])[0][0]
    first.save_costs(replace(first.costs, latency_p50_ms=0.25))
    track(board, "phones")
    again = offline_runs(board)
    assert len(again) == 6
    assert again["mfu seed 0"]["summary"]["latency_p50_ms"] == 0.25
    assert again["Net seed 0"]["folder"] == final["folder"]


def test_logged_in_runs_go_online_and_nothing_private_does(board, server, logged_in, monkeypatch):
    for name, value in {"PROJECT": "phones", "ENTITY": "lab", "NOTES": "secret", "SAVE_CODE": "true"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    Path("config-defaults.yaml").write_text("secret: {value: 1}")
    assert track(board).startswith(f"W&B: {server.url}/lab/phones?nw=")
    assert [(run["entity"], run["project"], run["state"]) for run in server.runs.values()] == 6 * [
        ("lab", "phones", "finished")
    ]
    assert offline_runs(board) == {}
    assert any(path.startswith("/upload/media/table/leaderboard") for path in server.files)
    assert all(path.startswith(("/graphql", "/files/", "/upload/")) for path, _ in server.requests)
    sent = b"".join(path.encode() + body for path, body in server.requests).decode()
    for private in ("secret", sys.executable, f'"{socket.gethostname()}"', "metadata.json", "requirements", ".py"):
        assert private not in sent


@pytest.mark.parametrize("switch", ["WANDB_MODE=offline", "APPBENCH_OFFLINE=1", "wandb offline"])
def test_offline_is_respected_when_logged_in(board, server, logged_in, monkeypatch, switch):
    if switch == "wandb offline":
        Path("wandb").mkdir()
        Path("wandb/settings").write_text("[default]\nmode = offline\n")
    else:
        monkeypatch.setenv(*switch.split("="))
    board = replace(board, folder=Path("..", board.folder.name))
    tracking = Tracker(None, None)
    tracking.log_entry(board, "mfu")
    tracking.close()
    assert [run["run"].project for run in offline_runs(board).values()] == ["appbench"]
    assert server.requests == []


def test_disabled_does_nothing(board, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert track(board) == ""
    assert not (board.folder / "wandb").exists()


def test_runs_stay_offline_when_the_server_fails(board, server, logged_in):
    server.refuses = "/"
    status = track(board)
    assert status.startswith("W&B failed") and "appbench publish" in status and "\n" not in status
    assert len(offline_runs(board)) == 6


def test_a_hang_is_cut_short(board, server, logged_in, monkeypatch):
    monkeypatch.setattr(tracker, "PATIENCE_S", 0.2)
    with server.lock:
        assert "stopped answering" in track(board)


def test_a_bad_project_name_is_reported(board):
    assert "Invalid project name" in track(board, "a/b")


def test_a_damaged_results_folder_raises_nothing(board):
    shutil.rmtree(board.folder / "runs")
    assert track(board).startswith("W&B failed")


def test_neither_wandb_nor_torch_is_imported():
    code = "import sys, appbench.tracking.publishing; sys.exit(bool({'wandb', 'torch'} & sys.modules.keys()))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_validation_board_has_no_test_figures(board):
    (page,) = entry_pages(Board(board.folder, replace(board.record, part="val")), "mfu")
    assert page.summary["val_acc1"] == 12.5
    assert not any("test" in name for name in page.summary)


def test_a_log_named_after_its_user_is_not_named(board):
    board.record.data.update(dataset="secretuser", title="secretuser", simulated=False)
    assert "secret" not in repr(board_pages(board))


def test_labels_lose_what_is_private_and_stay_distinct(board):
    labels = {
        "net.py:Net (lr=0.003, pooling=max, all events)": "Net (lr=0.003, pooling=max, all events)",
        "mfu (from demo (simulated))": "mfu (from demo (simulated))",
        "mfu (from secretuser)": "mfu (from own log)",
        "mru (app=secretchat)": "mru (app=(withheld))",
        "mru (apps=a secret, secretmap)": "mru (apps=(withheld), (withheld))",
        "maple (weights=/secret/w.pt)": "maple (weights=(withheld))",
    }
    board.record.entries.update(dict.fromkeys([*labels, "other.py:Net"], board.record.entries["mfu"]))
    names = [entry_pages(board, label)[0].config["model"] for label in labels]
    assert names == list(labels.values())
    assert len({row["model"] for row in board_pages(board)[-1].table}) == len(board.record.entries)
