import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

import appbench
from appbench import NextAppModule, UserError
from appbench.cli import main
from appbench.results.board import Board
from appbench.results.preloading import Preloading
from datamodules.simulator import write_lsapp


class Next(NextAppModule):
    """Sure that the planted cycle goes on."""

    def forward(self, batch):
        return 9.0 * (torch.arange(batch.n_apps) == (batch.app[:, -1:] + 1) % batch.n_apps)


class FarSighted(Next):
    def eviction_scores(self, batch, scores):
        return -((torch.arange(batch.n_apps) - batch.app[:, -1:]) % batch.n_apps).float()


class Broken(Next):
    def eviction_scores(self, batch, scores):
        return scores[0]


class Asked(Next):
    def eviction_scores(self, batch, scores):
        assert (batch.query.time == batch.last[:, -1]).all()
        return scores


def figures(table, model, policy="evict", slots=4):
    return table.filter(model=model, policy=policy, slots=slots).row(0, named=True)


def test_the_command_finds_the_data_and_compares_every_policy(bench, capsys, monkeypatch):
    bench("--models", "mru,markov,lru=mfu")
    monkeypatch.chdir("out")
    assert main(["preload", "."]) == 0
    table, curve = pl.read_csv("preload.csv"), pl.read_csv("preload_curve.csv")
    assert table.columns[:5] == ["model", "policy", "slots", "cold_starts", "loads"]
    assert table.height == 2 * 5
    for slots in (4, 8):
        lru, shipped = figures(table, "lru", slots=slots), figures(table, "markov", "preload", slots)
        assert figures(table, "mru", slots=slots)["cold_starts"] == lru["cold_starts"] == lru["loads"]
        evicting = table.filter(policy="evict", slots=slots)
        assert figures(table, "belady", slots=slots)["cold_starts"] == evicting["cold_starts"].min()
        assert shipped["cold_starts_low"] < shipped["cold_starts"] < shipped["cold_starts_high"]
        assert shipped["saved"] == pytest.approx(lru["cold_starts"] - shipped["cold_starts"], abs=1e-5)
        assert shipped["saved_share"] == pytest.approx(100 * shipped["saved"] / lru["cold_starts"], abs=1e-4)
        point = curve.filter(slots=slots, threshold=shipped["threshold"]).row(0, named=True)
        assert (point["cold_starts"], point["loads"]) == (shipped["cold_starts"], shipped["loads"])
    said = capsys.readouterr()
    assert "mru: Its scores are not probabilities" in said.out and "lru: not replayed" in said.err


def test_thresholds_are_chosen_on_validation_data_alone(project):
    def replayed(out):
        appbench.bench(data="log.csv", protocol_changes={"merge_gap": 0}, models="markov", out=out)
        return appbench.preload(out, 8), pl.read_csv(f"{out}/preload_curve.csv")

    table, curve = replayed("one")
    log = pl.read_csv("log.csv")
    is_test = pl.int_range(pl.len()).over("user") >= 120
    log.with_columns(app=pl.when(is_test).then(pl.col("app").shuffle(0)).otherwise("app")).write_csv("log.csv")
    changed, changed_curve = replayed("two")
    assert changed_curve["val_loads"].equals(curve["val_loads"]) and not changed_curve["loads"].equals(curve["loads"])
    assert figures(changed, "markov", "preload", 8)["threshold"] == figures(table, "markov", "preload", 8)["threshold"]


def test_a_models_own_eviction_scores_are_used_and_a_failure_spares_the_others(project, capsys):
    appbench.bench(data="log.csv", models=[Next, FarSighted, Broken], out="out")
    table = appbench.preload("out", 8, [Next, FarSighted, Broken])
    assert figures(table, "FarSighted", slots=8)["cold_starts"] < figures(table, "Next", slots=8)["cold_starts"] - 20
    assert "Broken" not in table["model"]
    assert "Broken.eviction_scores must return" in capsys.readouterr().err


def test_a_users_file_runs_only_when_named_and_retrained_rows_are_dropped(bench, capsys):
    def models():
        return set(Preloading.load(Board.open(Path("out"))).table()["model"]) - {"lru", "belady"}

    bench("--models", "mfu,my_model.py:MyModel")
    assert main(["preload", "out"]) == 0
    assert models() == {"mfu"} and "--models PATH/my_model.py:MyModel" in capsys.readouterr().err
    assert main(["preload", "out", "--models", "my_model.py:MyModel"]) == 0
    assert models() == {"mfu", "my_model.py:MyModel"}
    bench("--models", "my_model.py:MyModel", "--epochs", "3")
    assert models() == {"mfu"}


def test_folds_and_seeds_are_pooled_over_the_boards_own_targets(bench):
    rows = bench("--models", "markov", "--split", "cold", "--folds", "3", "--split-seed", "4", "--seeds", "2")
    board = Board.open(Path("out"))
    missed = 100 * np.mean(~board.predictions(board.record.entries["markov"])[0].is_recent)
    table = appbench.preload("out", 5)
    assert rows["markov"]["n_users"] == 3 and table["cold_starts_low"].null_count() == table.height
    assert figures(table, "lru", slots=5)["cold_starts"] == pytest.approx(missed)
    assert 0 < figures(table, "markov", slots=5)["cold_starts"] <= 100


def test_a_transfer_board_replays_the_scored_log(bench):
    bench("--models", "mru", "--test-on", "other.csv")
    bench("--models", "mru", "--data", "other.csv", out="plain")
    expected = appbench.preload("plain")["cold_starts"]
    assert appbench.preload("out")["cold_starts"].equals(expected)
    assert appbench.preload("out", data="other.csv")["cold_starts"].equals(expected)


def test_a_suggest_board_is_asked_at_the_previous_launch(project, capsys):
    appbench.bench(data="log.csv", protocol="suggest", models=[Asked], out="out")
    assert "Asked" in appbench.preload("out", models=Asked)["model"]
    assert "decided at the previous launch" in Preloading.load(Board.open(Path("out"))).caveats[0]


@pytest.mark.filterwarnings("ignore:The code of")
def test_the_first_releases_results_are_replayed_once_given_their_data(project):
    shutil.copytree(Path(__file__).parents[1] / "results/formats/1", "old")
    with pytest.raises(UserError, match="Give --data"):
        appbench.preload("old")
    labels = ["markov", "misapp (width=8, hidden=8)"]
    assert set(appbench.preload("old", models=",".join(labels), data="log.csv")["model"]) == {"lru", "belady", *labels}


def test_mistakes_are_refused(bench, capsys):
    bench("--models", "mru")
    for arguments, message in {
        "--data other.csv": "not the data that the board scored",
        "--protocol paper": "not the data that the board scored",
        "--split time": "not the data that the board scored",
        "--slots 1": "from 2 to 64",
        "--slots 4,x": "from 2 to 64",
        "--models mfu": "has no row 'mfu'",
        "--threads 0": "at least 1",
    }.items():
        assert main(["preload", "out", *arguments.split()]) == 1
        assert message in capsys.readouterr().err
    with pytest.raises(UserError, match="Did you mean 'dataset'"):
        appbench.preload("out", datset="demo")
    assert not Path("out/preload.csv").exists()


def test_a_board_with_no_experiment_file_still_knows_its_named_dataset(project):
    files = write_lsapp(project / "files", rows=20_000)
    appbench.bench("lsapp", data=files, models="mru", out="out")
    Path("out/experiment.toml").unlink()
    assert "mru" in appbench.preload("out", data=files)["model"]
