"""STAP's streaming step, for one of ISWI's two instances. The caller keeps the shuffles and the caches."""

import json
from functools import partial

import torch
from torch import Tensor, nn

from appbench.models.stap import STAP
from appbench.models.stap.stream import ISWI
from appbench.serving.export.portable import Portable, portable, simulated_events
from datamodules.batches import Events


class _Step(nn.Module):
    def __init__(self, model: STAP) -> None:
        super().__init__()
        self.network = model.network

    def forward(
        self, event: Tensor, index: Tensor, previous: Tensor, gap: Tensor, keys: Tensor, values: Tensor, length: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        fresh: list[tuple[Tensor, Tensor]] = []
        cached = torch.where(torch.arange(keys.shape[2]) < length, 0.0, -torch.inf)
        causal = torch.tensor([[0.0, -torch.inf], [0.0, 0.0]])

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            fresh.append((key[0], value[0]))
            query = query[0] * query.shape[-1] ** -0.5
            logits = torch.cat([query @ keys[layer].mT + cached, query @ key[0].mT + causal[-query.shape[1] :]], -1)
            old, new = logits.softmax(-1).split([keys.shape[2], 2], -1)
            return (old @ values[layer] + new @ value[0])[None]

        first, last, local, depth = event[:, None].unbind()
        tokens, rotations = self.network.tokens(Events(index, first, last, local, index, depth), index, previous, gap)
        attends = [partial(attend, layer) for layer in range(len(keys))]
        logits = self.network()(tokens, rotations, attends, slice(1, 2))[0]
        return logits, torch.stack([key for key, _ in fresh]), torch.stack([value for _, value in fresh])


@portable.register
@torch.no_grad()
def _(model: STAP) -> Portable:
    config, cases = model.config, []
    stream = model.stream(20, 0, within_session=False)
    assert isinstance(stream, ISWI)
    for count, event in enumerate(simulated_events(min(41, config.stride), stream.n_apps)):
        stream.step(event)
        if count % 10 == 0:
            own = stream.instances[0]
            assert stream.logits is not None
            caches = [torch.stack(list(cache)) for cache in (own.keys, own.values)]
            new = [cache[:, :, own.length - 2 : own.length].clone() for cache in caches]
            for cache in caches:
                cache[:, :, own.length - 2 :] = 0
            *facts, length = torch.tensor([[own.index], [own.previous], [stream.gap], [own.length - 2]]).unbind()
            times = torch.tensor([event.first, event.last, event.local, event.depth])
            cases.append(((times, *facts, *caches, length), (stream.logits, *new)))
    shape = list(cases[0][0][4].shape)
    inputs = {
        "event": "[4]: its first and last record in Unix seconds, the first on the user's clock, and how many earlier "
        "events its session has",
        "index": "[1]: the virtual index of its app in this instance",
        "previous": "[1]: that of the event before, or -1 for the instance's first",
        "gap": "[1]: seconds since the last record of the event before, or 0 for the instance's first",
        "keys": f"{shape}: the instance's cache, which starts as zeros",
        "values": f"{shape}: likewise",
        "length": "[1]: how many positions of the cache earlier events have filled, two each",
    }
    outputs = {
        "logits": f"[{config.indices}]: a score for each virtual index; ignore those that no app holds",
        "new_keys": "to write into the cache at positions `length` and `length` + 1",
        "new_values": "likewise",
    }
    recipe = {
        "instances": f"Start an instance every {config.stride} events, and keep the latest two. Run every event "
        "through both, and predict from the older.",
        "indices": "An instance gives each app that is new to it the next index in `order`. When none is left, the "
        "new app takes that of the app which has gone unused the longest.",
        "order": list(stream.instances[0].shuffle.order),
    }
    files = {"streaming.json": json.dumps(recipe, indent=1).encode()}
    return Portable(_Step(model).eval(), inputs, outputs, cases[::-1], lambda: files)
