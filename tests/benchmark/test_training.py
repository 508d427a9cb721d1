import signal
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Trainer

from appbench.benchmark.runs import RUNNER_VERSION
from appbench.modeling.registry import find_model
from appbench.results.run import Run
from appbench.testing import planted_log
from appbench.training.callbacks import ResumePoint
from appbench.training.memory import PeakMemory
from appbench.training.scoring import rank_targets
from appbench.training.trainer import Stopping, train
from datamodules import DemoDataModule, NextAppDataModule

MyModel = find_model(f"{Path(__file__).parents[2] / 'docs/examples/my_model.py'}:MyModel")
DATA = NextAppDataModule(planted_log())
PINNED = {2: (1.688724, 90.7)}
BRISK = MyModel.Config(lr=0.01, batch_size=128)


class Noisy(MyModel):
    def forward(self, batch):
        return torch.nn.functional.dropout(super().forward(batch), 0.2, self.training)


class Patient(MyModel):
    min_epochs = 12


class Decays(MyModel):
    def on_validation_start(self):
        if self.current_epoch >= 2:
            self.apps.weight.data.zero_()


def test_training_stops_after_its_patience_and_returns_the_best_weights():
    model, progress = train(Decays, BRISK, DATA, stopping=Stopping(patience=2))
    assert len(progress.curve) == progress.best_epoch + 2 <= 4
    kept = rank_targets(model, DATA.part("val")).means()["mrr@5"]
    assert kept == progress.curve[progress.best_epoch - 1]["mrr@5"] > progress.curve[-1]["mrr@5"]
    assert not progress.capped


def test_neither_stopping_nor_pruning_comes_before_a_declared_minimum():
    _, progress = train(Patient, BRISK, DATA, stopping=Stopping(patience=1, floor=(101.0,) * 20))
    assert (len(progress.curve), progress.pruned) == (12, True)


def test_a_run_that_the_cap_ends_while_improving_is_marked():
    assert train(MyModel, MyModel.Config(), DATA, stopping=Stopping(epochs=2))[1].capped


def test_a_resumed_training_is_the_uninterrupted_one(tmp_path, monkeypatch):
    monkeypatch.setattr(ResumePoint, "AFTER", 0)
    options = {"stopping": Stopping(epochs=5), "checkpoint": tmp_path / "state"}
    whole, expected = train(Noisy, BRISK, DATA, stopping=options["stopping"])

    def interrupt(progress):
        if len(progress.curve) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(Noisy, BRISK, DATA, on_epoch=interrupt, **options)
    assert signal.getsignal(signal.SIGINT) != signal.SIG_IGN
    epochs = []
    resumed, progress = train(Noisy, BRISK, DATA, on_epoch=lambda p: epochs.append(len(p.curve)), **options)
    assert epochs == [3, 4, 5]
    assert progress.curve == expected.curve
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_models_and_data_modules_work_with_a_plain_trainer():
    data = DemoDataModule(protocol="paper")
    model = MyModel(data.schema, MyModel.Config())
    trainer = Trainer(max_epochs=1, logger=False, enable_checkpointing=False, accelerator="cpu")
    trainer.fit(model, data)
    assert trainer.test(model, data)[0]["test/acc@5"] == pytest.approx(
        rank_targets(model, data.part("test")).means()["acc@5"]
    )


def test_peak_memory_counts_what_is_held_at_once_whatever_ran_before():
    cpu = torch.device("cpu")
    with PeakMemory(cpu):
        earlier = torch.ones(2**22)
    with PeakMemory(cpu) as peak:
        del earlier
        for _ in range(3):
            torch.empty(2**18)
    assert peak.bytes == 2**20


def test_what_a_run_gives_changes_only_with_the_runners_version(bench):
    """If this fails, stored runs would pass for new ones: raise RUNNER_VERSION, and pin the new figures to it."""
    row = bench("--models", "my_model.py:MyModel", "--set", "batch_size=128", "--epochs", "3").popitem()[1]
    curve = Run(next(Path("out/runs").iterdir())).record.curve
    last_loss, score = PINNED[RUNNER_VERSION]
    assert curve[-1]["loss"] == pytest.approx(last_loss, rel=1e-4)
    assert row["mrr@5"] == pytest.approx(score, abs=0.2)


def test_denormal_numbers_are_zero_in_training_and_only_there():
    def denormal():
        return torch.tensor(1e-20).square().item()

    class Watching(MyModel):
        def on_train_start(self):
            self.seen = denormal()

    model, _ = train(Watching, BRISK, DATA, stopping=Stopping(1))
    assert model.seen == 0 < denormal()
