"""What can be known of the GPU's paths without one.

Tensors on torch's `meta` device have no values, so whatever would wait for a GPU's result raises there.
"""

from dataclasses import fields, replace

import pytest
import torch
from torch.testing import assert_close

from appbench import Events, SequenceConfig, WindowConfig
from appbench.modeling.config import TrainingConfig
from appbench.modeling.registry import find_model, members
from appbench.testing import planted_log
from datamodules import NextAppDataModule

DATA = NextAppDataModule(planted_log())
CPU, META = torch.device("cpu"), torch.device("meta")
LEARNED = [name for name in members("all") if issubclass(find_model(name).Config, TrainingConfig)]
WINDOWED = [name for name in LEARNED if issubclass(find_model(name).Config, WindowConfig)]
SEQUENTIAL = [name for name in LEARNED if issubclass(find_model(name).Config, SequenceConfig)]


def fitted(name, **settings):
    torch.manual_seed(0)
    model = find_model(name)(DATA.schema, find_model(name).Config.parse({"batch_size": 32} | settings))
    model.fit(DATA.part("train"))
    return model


def first_pair(model, device=CPU):
    return next(iter(model.view.loader(DATA.part("train", device), torch.Generator().manual_seed(0))))


def on_meta(record):
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    moved = {name: value.to(META) for name, value in values.items() if torch.is_tensor(value)}
    if isinstance(record, Events):
        moved["columns"] = record.map(lambda column: column.to(META)).columns
    return replace(record, **moved)


@pytest.mark.parametrize("name", LEARNED)
def test_a_step_never_waits_for_the_device(name):
    model = fitted(name)
    pair = first_pair(model, META) if name in WINDOWED else map(on_meta, first_pair(model))
    for module in model.to(META).modules():  # what `fit` would have made on the device
        vars(module).update({key: value.to(META) for key, value in vars(module).items() if torch.is_tensor(value)})
    model.loss(*pair).backward()
    assert all(weight.grad.is_meta for weight in model.parameters() if weight.grad is not None)
    assert any(weight.grad is not None for weight in model.parameters())


@pytest.mark.parametrize("name", WINDOWED + SEQUENTIAL)
def test_mixed_precision_gives_nearly_the_same_loss(name, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # its LSTM needs a processor with bfloat16
    model = fitted(name, batch_size=4).eval()
    pair = first_pair(model)
    mixed = torch.autocast("cpu", torch.bfloat16)(model.loss)
    assert_close(mixed(*pair).float(), model.loss(*pair), rtol=0.05, atol=0.05)
    model.train()
    assert mixed(*pair).isfinite()


def test_misapps_step_compiles_as_one_graph():
    model = fitted("misapp", dropout=0.0, layers=1)
    pair = first_pair(model)
    expected = model.loss(*pair)
    assert_close(torch.compile(model.loss, backend="eager", fullgraph=True)(*pair), expected)
