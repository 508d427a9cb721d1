"""Commands import only what they need, and do not repeat what is finished."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import appbench
from appbench.benchmark import board_replay, execution
from appbench.results import user_scores
from appbench.results.board import Board
from appbench.training import tuning

SCRIPT = """
import json, sys, appbench.cli
for command in sys.argv[1:]:
    assert appbench.cli.main(command.split()) == 0
print(json.dumps(list(sys.modules)))
"""


def in_a_new_process(*commands):
    """What the commands print, and the modules that they import. Optuna, which loads late, must stay quiet."""
    done = subprocess.run([sys.executable, "-c", SCRIPT, *commands], capture_output=True, text=True)
    assert done.returncode == 0 and "A new study created" not in done.stderr, done.stderr
    *printed, modules = done.stdout.splitlines()
    return printed, set(json.loads(modules))


def test_a_command_with_nothing_left_to_do_imports_no_torch_or_optuna(project):
    arms = "[data]\npaper = {protocol = 'paper'}\nlaunch = {protocol = 'launch'}"
    Path("two.toml").write_text(f"models = 'all'\ndraw = ['matrix']\n{arms}")
    options = "--data log.csv --models mru,markov --set order=1 --trials 2 --device cpu --out out"
    commands = f"study two.toml {options}", f"bench {options} --jobs 2", "preload out"
    (first, imported), (again, imported_again) = in_a_new_process(*commands), in_a_new_process(*commands)
    assert "torch" in imported and not {"torch", "optuna", "numba"} & imported_again
    assert "markov (order=1)" in " ".join(again)
    assert again[-20:] == first[-20:]


def test_predict_imports_no_other_part_of_appbench_and_no_other_model(project):
    _, imported = in_a_new_process("predict --data log.csv")
    parts = "appbench.reports", "appbench.tracking", "appbench.studies", "appbench.training.trainer", "baselines"
    assert not {*parts, "appbench.models.misapp", "appbench.models.stap", "optuna", "wandb", "plotly"} & imported
    assert "appbench.models.habit" in imported


def test_a_command_that_imports_torch_ends_in_silence():
    done = subprocess.run([sys.executable, "-m", "appbench", "models", "markov"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_finished_search_is_taken_over_only_while_it_would_come_out_the_same(bench, monkeypatch):
    asked, suggest, pages = [], tuning.Search.suggest, []
    monkeypatch.setattr(tuning.Search, "suggest", lambda search, n: asked.append(n) or suggest(search, n))

    def searches(*options):
        asked.clear()
        bench("--models", "markov", "--trials", "3", *options)
        return bool(asked)

    assert searches() and not searches() and not searches("--seeds", "2")
    assert searches("--set", "order=[1,2]") and searches("--trials", "4")
    Path("out/studies.log").unlink()
    assert searches("--trials", "4") and Path("out/studies.log").exists()
    shutil.rmtree("out/trials")
    assert searches("--trials", "4")
    monkeypatch.setattr(execution, "write_reports", lambda *_, page: pages.append(page))
    assert not searches("--trials", "4") and pages == [True]


def test_preload_goes_on_from_the_rows_that_it_has_replayed(bench, monkeypatch):
    bench("--models", "markov,mfu,mru")
    asked, model = [], board_replay.BoardReplay.model

    def interrupted_once(replay, label, code):
        asked.append(label)
        if len(asked) == 2:
            raise KeyboardInterrupt
        return model(replay, label, code)

    monkeypatch.setattr(board_replay.BoardReplay, "model", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        appbench.preload("out")
    resumed = appbench.preload("out")
    assert asked == ["markov", "mfu", "mfu", "mru"]
    assert appbench.preload("out", models="markov,mfu,mru").equals(resumed) and len(asked) == 7
    assert set(appbench.preload("out", slots=3)["slots"]) == {3} and len(asked) == 10


def test_cached_scores_are_the_predictions_own_and_a_damaged_cache_is_ignored(bench, project, monkeypatch):
    monkeypatch.setenv("APPBENCH_CACHE", str(project / "cache"))
    bench("--models", "markov,mru", "--seeds", "2")
    made = pl.read_csv("out/leaderboard.csv"), Path("out/leaderboard.html").read_text()

    def is_reported_the_same():
        user_scores._read.cache_clear()
        appbench.report("out")
        return (
            pl.read_csv("out/leaderboard.csv").equals(made[0]) and Path("out/leaderboard.html").read_text() == made[1]
        )

    with monkeypatch.context() as patch:
        patch.delattr(user_scores, "load_predictions")
        assert is_reported_the_same()
    for path in project.glob("cache/scores/*"):
        path.write_text("[]")
    assert is_reported_the_same()
    board = Board.open(Path("out"))
    board.runs(board.record.entries["mru"])[1][0].predictions_path(board.record.targets[0]).write_bytes(b"cut")
    assert appbench.report("out").filter(model="mru")["state"].item() == "damaged"
