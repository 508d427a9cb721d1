"""A trained model as bytes: tensors and plain values only, so that loading runs no pickled code."""

import io
from dataclasses import asdict
from pickle import UnpicklingError

import torch

from appbench.modeling.module import NextAppModule
from datamodules.errors import UserError
from datamodules.schema import Schema


def dump_model(model: NextAppModule) -> bytes:
    buffer = io.BytesIO()
    torch.save({"schema": vars(model.schema), "config": asdict(model.config), "state": model.state_dict()}, buffer)
    return buffer.getvalue()


def load_model(model_class: type[NextAppModule], weights: bytes) -> NextAppModule:
    try:
        saved = torch.load(io.BytesIO(weights), map_location="cpu", weights_only=True)
    except (UnpicklingError, EOFError, OSError, RuntimeError, ValueError) as error:
        raise UserError("The run's weights.pt is damaged, or holds more than tensors. Delete the run.") from error
    model = model_class(Schema(**saved["schema"]), model_class.Config.parse(saved["config"]))
    model.load_state_dict(saved["state"])
    return model.eval()
