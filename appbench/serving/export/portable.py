"""A model in a form that ONNX can hold: plain tensors in and out, for one prediction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import singledispatch

import torch
from torch import Tensor, nn

from appbench.modeling.module import NextAppModule
from appbench.modeling.stream import BufferedStream
from datamodules.batches import Event, Windows
from datamodules.errors import UserError
from datamodules.views import WindowView


@dataclass(frozen=True)
class Portable:
    module: nn.Module
    inputs: dict[str, str]
    """What each is, by name and in order."""
    outputs: dict[str, str]
    cases: Sequence[tuple[tuple[Tensor, ...], tuple[Tensor, ...]]]
    """Inputs, with the outputs that the model itself gives for them."""
    files: Callable[[], dict[str, bytes]] = dict
    """What a port needs besides."""


def simulated_events(count: int, apps: int, places: int = 0) -> list[Event]:
    """One made-up user, who favours the low ids."""
    random = torch.Generator().manual_seed(0)
    events, now, depth = [], 1_700_000_000, -1
    for app, place, gap, dwell in torch.rand(count, 4, generator=random).tolist():
        first = now + int(5000**gap)
        depth, now = 0 if first - now > 300 else depth + 1, first + int(200**dwell) - 1
        events.append(Event(int(app**2 * apps), first, now, first + 3600, int(place * (places + 1)), depth))
    return events


class _WindowModel(nn.Module):
    def __init__(self, model: NextAppModule) -> None:
        super().__init__()
        self.model = model

    def forward(self, *columns: Tensor) -> Tensor:
        app, first, last, local, place, depth, mask, user = columns
        return self.model.forward(Windows(app, first, last, local, place, depth, mask, user, self.model.schema.n_apps))


@singledispatch
def portable(model: NextAppModule) -> Portable:
    """Window models all export in one way. Register another for a model that does not."""
    if not isinstance(model.view, WindowView):
        raise UserError(
            f"{type(model).__name__} cannot be exported: it reads a user's whole history, which has no fixed shape."
        )
    schema, cases = model.schema, []
    stream = BufferedStream(model, schema.n_apps, 0, within_session=False)
    for event in simulated_events(2 * model.view.length, schema.n_apps + 1, schema.n_places):
        stream.observe(event)
        batch = stream.batch()
        assert isinstance(batch, Windows)
        with torch.no_grad():
            cases.append(
                ((*(column.contiguous() for column in batch.columns), batch.mask, batch.user), (model(batch),))
            )
    shape = f"[1, {model.view.length}], oldest first and padding before that"
    inputs = {
        "app": f"{shape}: the position in the vocabulary's apps; {schema.n_apps} unknown, {schema.n_apps + 1} padding",
        "first": f"{shape}: Unix seconds of the event's first record; padding repeats the oldest event's times",
        "last": f"{shape}: Unix seconds of its last record",
        "local": f"{shape}: `first` on the user's clock",
        "place": f"{shape}: the position in places; {schema.n_places} unknown, {schema.n_places + 1} padding",
        "depth": f"{shape}: how many earlier events the event's session has",
        "mask": f"{shape}: false on padding",
        "user": f"[1]: the position in users; {schema.n_users} unknown",
    }
    outputs = {"scores": f"[1, {schema.n_apps}]: a score for each of the vocabulary's apps"}
    return Portable(_WindowModel(model).eval(), inputs, outputs, cases[::-1])
