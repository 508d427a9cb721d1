"""A trained model as bytes: tensors and plain values only, so that loading runs no pickled code."""

import io
from dataclasses import asdict

import torch

from appbench.modeling.module import NextAppModule
from datamodules.schema import Schema


def dump_model(model: NextAppModule) -> bytes:
    buffer = io.BytesIO()
    torch.save({"schema": vars(model.schema), "config": asdict(model.config), "state": model.state_dict()}, buffer)
    return buffer.getvalue()


def load_model(model_class: type[NextAppModule], weights: bytes) -> NextAppModule:
    saved = torch.load(io.BytesIO(weights), map_location="cpu", weights_only=True)
    model = model_class(Schema(**saved["schema"]), model_class.Config.parse(saved["config"]))
    model.load_state_dict(saved["state"])
    return model.eval()
