"""A researcher's own metrics, datasets, columns, classes and callbacks."""

import inspect
import json
import logging
import os
import random
import shutil
import signal
import subprocess
import sys
import warnings
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn

import appbench
from appbench import NextAppModule, Predictor
from appbench.cli import main
from appbench.modeling.registry import find_model
from appbench.results.board import Board
from appbench.testing import all_scores
from datamodules import Dataset, NextAppDataModule, OwnLogDataModule, Records, open_dataset

EXAMPLES = Path(__file__).parents[2] / "docs/examples"
MINE = "my_model.py:MyModel"
QUICK = {"data": "log.csv", "protocol": "launch", "epochs": 2, "out": "out"}


def rows(table):
    return {row["model"]: row for row in table.iter_rows(named=True)}


def records(label, out="out"):
    board = Board.open(Path(out))
    return [folds[0].record for folds in board.runs(board.record.entries[label])]


def test_metrics_agree_with_a_count_from_the_named_predictions(bench, stamps):
    bench("--models", f"{MINE},mfu")
    before = stamps()
    wanted = "acc@10,mrr@2,ndcg@10,macro-f1,coverage@1,log-loss,ece"
    assert main(["report", "out", "--metrics", wanted]) == 0
    assert main(["predictions", "out", "--model", "MyModel", "--out", "top.csv"]) == 0
    assert stamps() == before

    found, top = rows(pl.read_csv("out/leaderboard.csv")), pl.read_csv("top.csv")
    log = pl.read_csv("log.csv").with_columns(event=pl.int_range(pl.len()).over("user"))
    assert top.join(log, on=["user", "event"]).select(pl.col("target") == pl.col("app")).to_series().sum() == 300
    rank, right, stated = top["rank"].to_numpy(), (top["app_1"] == top["target"]).to_numpy(), top["probability_1"]
    assert (right == (rank == 1)).all()
    apps = {*top["app_1"], *top["target"]}
    f1 = [
        2 * (right & (top["target"] == a).to_numpy()).sum() / ((top["target"] == a).sum() + (top["app_1"] == a).sum())
        for a in apps
    ]
    bins = pl.DataFrame({"bin": (stated * 10).floor(), "gap": stated - right}).group_by("bin").sum()
    expected = {
        "acc@10": 100 * (rank <= 10).mean(),
        "mrr@2": 100 * ((rank <= 2) / rank).mean(),
        "ndcg@10": 100 * ((rank <= 10) / np.log2(rank + 1)).mean(),
        "macro-f1": 100 * np.mean(f1),
        "coverage@1": 100 * top["app_1"].n_unique() / 12,
        "log-loss": -top["probability"].log().mean(),
        "ece": 100 * bins["gap"].abs().sum() / 300,
    }
    assert {name: found[MINE][name] for name in expected} == pytest.approx(expected, abs=1e-3)
    assert found["mfu"]["log-loss"] is None
    assert "No log-loss: its scores are not probabilities." in found["mfu"]["note"]
    assert bench("--models", "markov")["markov"]["ndcg@10"] > 90  # a later row gets the board's metrics


def test_a_users_metric_by_file_or_function_stays_on_the_board(bench, project):
    shutil.copy(EXAMPLES / "my_metric.py", project)
    name = "my_metric.py:first_of_session"
    value = bench("--models", "markov", "--metrics", name)["markov"][name]
    top = appbench.predictions("out", "markov").filter("opens_session")
    assert value == pytest.approx(100 * (top["rank"] <= 3).mean(), abs=2)  # ties aside

    def median_rank(predictions):
        return np.median(predictions.rank)

    def broken(predictions):
        return predictions.nothing

    row = rows(appbench.report("out", [median_rank, broken]))["markov"]
    assert (row[name], row["median_rank"], row["broken"]) == (pytest.approx(value), 1, None)
    assert "no attribute 'nothing'" in row["note"]


@pytest.fixture
def study_csv(project):
    """The next app is a function of the current event's wifi, and of nothing else."""
    generator, n = np.random.default_rng(0), 3000
    wifi = generator.integers(0, 6, n)
    columns = {
        "participant": np.arange(n) // 300,
        "logged_at": [datetime.fromtimestamp(1_700_000_000 + 400 * i, UTC).isoformat() for i in range(n)],
        "package": [f"app {each}" for each in np.roll(wifi, 1)],
        "action": "open",
        "wifi": [f"net {each}" for each in wifi],
        "battery": generator.random(n),
    }
    pl.DataFrame(columns).write_csv("study.csv")
    shutil.copy(EXAMPLES / "my_dataset.py", project)


class ReadsWifi(NextAppModule):
    def __init__(self, schema, config):
        super().__init__(schema, config)
        self.table = nn.Embedding(schema.context["wifi"] + 2, schema.n_apps)

    def forward(self, batch):
        return self.table(batch.wifi[:, -1]) * (1 + batch.battery[:, -1:].nan_to_num())


def test_a_datasets_own_columns_reach_batches_streams_predictions_and_exports(study_csv):
    options = {"models": ReadsWifi, "settings": {"lr": 0.3}, "epochs": 6, "out": "out"}
    (row,) = appbench.bench("my_dataset.py:MyDataset", **options).iter_rows(named=True)
    assert (row["dataset"], row["protocol"], row["acc@1"], row["inputs"]) == (
        "mydataset",
        "launch",
        100,
        "wifi, battery",
    )

    dataset, predictor = open_dataset("my_dataset.py:MyDataset"), Predictor.load("out", ReadsWifi)
    predictor.observe("app 0", 1_800_000_000, context={"wifi": "net 4", "battery": 0.5})
    assert predictor.top(1)[0].app == "app 4"
    assert predictor.top_after(dataset, 1)["0"][0].app == pl.read_csv("study.csv")["package"][300]
    data = NextAppDataModule(dataset)
    (histories, _), *_ = appbench.HistoryView(64, 64).loader(data.part("val"))
    assert histories.spans[0].events.wifi.equal(data.events.wifi[: len(histories.spans[0].events)])
    assert all_scores(predictor.model, data.part("val")).argmax(1).equal(data.events.app[data.part("val").targets])

    pytest.importorskip("onnxruntime")
    from appbench.serving.export import export

    export(predictor.trained, Path("onnx"))
    assert {"wifi", "battery"} <= json.loads(Path("onnx/model.json").read_text())["inputs"].keys()
    assert json.loads(Path("onnx/vocabulary.json").read_text())["context"]["wifi"][4] == "net 4"


def test_a_dataset_as_an_object_or_an_entry_point_is_read_afresh_after_an_edit(study_csv, project, monkeypatch):
    class Frame(Dataset):
        def read(self, launches_only):
            return Records(pl.read_csv("log.csv").rename({"timestamp": "time"}))

    assert appbench.bench(Frame(), protocol="launch", models="markov", out="a")["n_test"].item() == 300
    (info := project / "plug_in-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plug-in\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[appbench.datasets]\nstudy = my_dataset:MyDataset\n")
    monkeypatch.syspath_prepend(project)
    assert appbench.bench("study", models="mfu", out="b")["n_test"].item() == 600
    pl.read_csv("study.csv").head(1500).write_csv("study.csv")
    assert appbench.bench("study", models="mfu", out="b")["n_test"].item() == 300


SCRIPT = """
import sys, torch, appbench

BOOST = float(sys.argv[1])

class Mine(appbench.NextAppModule):
    class Config(appbench.WindowConfig):
        step: int = 1

    def forward(self, batch):
        assert self.schema.apps[3] == "app 03"
        return BOOST * torch.nn.functional.one_hot((batch.app[:, -1] + self.config.step) % 12, 12).float()

if __name__ == "__main__":
    table = appbench.bench(data="log.csv", protocol="launch", models={"Next": Mine}, out="out", jobs=int(sys.argv[2]))
    print(table["model"].item(), round(table["acc@1"].item()))
"""


def test_a_scripts_class_runs_in_other_processes_and_again_only_when_it_changes(project, stamps):
    Path("script.py").write_text(SCRIPT)

    def run(*arguments):
        return subprocess.run([sys.executable, "script.py", *arguments], stdout=subprocess.PIPE, check=True).stdout

    data = OwnLogDataModule("log.csv")
    app, targets = data.log.app, data.split.test
    expected = [b"Next", b"%.0f" % (100 * (app[targets] == (app[targets - 1] + 1) % 12).mean())]
    assert run("1", "2").split() == expected
    before = stamps()
    assert (run("1", "1").split(), stamps()) == (expected, before)
    assert int(run("-1", "1").split()[1]) < 5


def test_rows_take_names_and_settings_of_their_own(bench):
    assert bench("--models", f"Tiny={MINE},Counts=mfu", "--set", "Tiny.width=4").keys() == {"Tiny", "Counts"}
    assert records("Tiny")[0].config["width"] == 4
    first, third = (appbench.ModelChoice("markov", f"Order {n}", {"order": n}) for n in (1, 3))
    assert {"Order 1", "Order 3"} < rows(appbench.bench(models=[first, third], **QUICK)).keys()
    assert Predictor.load("out", "Order 3").model.config.order == 3
    assert Predictor.load("out", MINE).model.config.width == 4


def test_the_options_of_bench_show_in_its_signature_and_a_wrong_one_is_named():
    assert inspect.signature(appbench.bench).parameters["seeds"].annotation == int | None
    with pytest.raises(appbench.UserError, match="Did you mean 'seeds'"):
        appbench.bench(seed=3)


class CountsEpochs(Callback):
    epochs = 0

    def on_train_epoch_end(self, trainer, model):
        self.epochs += 1


def test_a_models_own_logs_and_a_users_callbacks_and_loggers_work(project):
    class Logs(find_model(MINE)):
        def loss(self, batch, labels):
            self.log("targets", float(len(batch)), on_step=False, on_epoch=True, reduce_fx="sum", batch_size=1)
            return super().loss(batch, labels)

    counter, stop = CountsEpochs(), EarlyStopping("val/mrr@5", mode="max", min_delta=200, patience=2)
    callbacks = [counter, stop, lambda run: ModelCheckpoint(f"checkpoints/{run}")]
    options = QUICK | {"epochs": 9, "seeds": 2, "callbacks": callbacks, "loggers": [lambda run: CSVLogger("logs", run)]}
    appbench.bench(models=Logs, **options)
    assert [[epoch["targets"] for epoch in record.curve] for record in records("Logs")] == [[1040] * 3] * 2
    assert counter.epochs == 6
    assert len(list(project.glob("checkpoints/Logs-*/*.ckpt"))) == 2
    logs = [pl.read_csv(file) for file in project.glob("logs/Logs-*/*/metrics.csv")]
    assert [{"train/loss", "val/mrr@5", "targets"} <= set(log.columns) for log in logs] == [True, True]


def test_a_call_leaves_the_process_as_it_found_it(project):
    def state():
        levels = [logging.getLogger(name).level for name in ("lightning.pytorch", "lightning.fabric", "optuna")]
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        flags = torch.get_num_threads(), torch.get_deterministic_debug_mode(), signal.getsignal(signal.SIGINT)
        return dict(os.environ), list(sys.path), list(warnings.filters), levels, generators, flags

    appbench.bench(models=MINE, trials=1, **QUICK)  # which imports all that is needed
    logging.getLogger("lightning.pytorch").setLevel(logging.INFO)
    before = state()
    appbench.bench(models=MINE, trials=2, threads=2, **QUICK)
    assert state() == before


def test_a_users_own_datamodules_folder_is_named_in_the_error(bench, project, capsys):
    (project / "datamodules").mkdir()
    (project / "datamodules/__init__.py").write_text("")
    result = subprocess.run([sys.executable, "-c", "import appbench"], capture_output=True, text=True)
    assert "datamodules shadows appbench's own package" in result.stderr
    (project / "uses.py").write_text("from datamodules.mine import Net\n")
    bench("--models", "uses.py:Net", status=1)
    assert "appbench has a package called datamodules too" in capsys.readouterr().err
