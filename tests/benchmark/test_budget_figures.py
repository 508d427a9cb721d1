"""State, memory for one prediction, calibration and accuracy by day."""

import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

import appbench
from appbench import StatefulModule
from appbench.testing import planted_log
from appbench.training.costs import measure_costs
from appbench.training.state_size import StateSize
from datamodules.module import NextAppDataModule

MB = 2**20


class Wasteful(StatefulModule):
    """A megabyte of weights, 4,000 bytes of state, and two megabytes of scratch in each of torch and NumPy."""

    def __init__(self, schema, config):
        super().__init__(schema, config)
        self.register_buffer("weights", torch.zeros(MB, dtype=torch.uint8))

    def start(self):
        return torch.zeros(1000)

    def update(self, state, events):
        return state + 1

    def predict(self, state, events, at, n_apps):
        _ = torch.ones(2 * MB, dtype=torch.uint8), np.ones(2 * MB, np.uint8)
        return torch.zeros(len(at), n_apps)


class CompilesLate(Wasteful):
    """Like STAP, whose first prediction takes in the history, and whose second compiles a kernel."""

    calls = 0

    def predict(self, state, events, at, n_apps):
        self.calls += 1
        _ = np.ones(9 * MB if self.calls == 2 else 0, np.uint8)
        return super().predict(state, events, at, n_apps)


@pytest.mark.parametrize("model", [Wasteful, CompilesLate])
def test_one_predictions_memory_is_weights_state_and_scratch(model):
    data = NextAppDataModule(planted_log(users=2, events=20))
    costs = measure_costs(model(data.schema, model.Config()), data.part("all"), seconds=0)
    assert costs.state_bytes == 4000 + 6 * 8  # and the latest event's columns
    assert costs.prediction_memory_mb == pytest.approx(5, abs=0.05)
    assert not tracemalloc.is_tracing()


def test_state_is_what_changes_and_views_count_once():
    stream = {"copied weights": torch.ones(999), "settings": [1, 2], "buffer": np.zeros(10), "apps": []}
    size = StateSize(stream)
    assert size.bytes == 0
    stream["buffer"][0], cache = 1, torch.zeros(5)
    stream |= {"view": stream["buffer"][:2], "caches": (cache, cache[1:]), "apps": [7, 7, 7]}
    assert size.bytes == 80 + 20 + 3 * 8


def test_a_board_has_calibration_and_accuracy_by_day(bench):
    time = pl.col("timestamp")
    (log := pl.read_csv("log.csv").with_columns(time + 4 * (time - time.min()))).write_csv("log.csv")
    rows = bench("--models", "mfu,markov", "--split", "cold", "--merge-gap", "0", "--metrics", "ece")
    markov, targets = rows["markov"], appbench.predictions("out", "markov")
    assert markov["top_calibration_error"] == pytest.approx(markov["ece"], abs=1e-5)
    assert markov["top_stated"] == pytest.approx(100 * targets["probability_1"].mean(), abs=1e-3)
    assert rows["mfu"]["top_stated"] is None and rows["mfu"]["state_bytes"] < markov["state_bytes"]

    log = log.with_columns(event=pl.int_range(pl.len()).over("user"), age=time - time.min().over("user"))
    first_day = targets.join(log, ["user", "event"]).filter(pl.col("age") < 86_400)
    board = appbench.api.open_leaderboard("out")
    assert 0 < board.day_targets["day_1"] == first_day.height < targets.height == sum(board.day_targets.values())
    by_day = [number * markov[f"{day}_mrr@5"] for day, number in board.day_targets.items()]
    assert sum(by_day) / targets.height == pytest.approx(markov["mrr@5"], abs=1e-4)


def test_the_first_releases_results_leave_them_empty(tmp_path):
    table = appbench.report(shutil.copytree(Path(__file__).parents[1] / "results/formats/1", tmp_path / "old"))
    for name in ("state_bytes", "prediction_memory_mb", "top_calibration_error", "day_1_mrr@5"):
        assert table[name].null_count() == table.height
    assert table["inference_memory_mb"].null_count() == 0
