"""Batches: windows of tokens laid end to end, so that nothing is padded, and causal attention within each."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from appbench import Events
from appbench.models.stap.attention import attend_in_window
from appbench.models.stap.closes import CLOSE_KIND, end_at_query, pause_before_next
from appbench.models.stap.shuffle import Shuffle
from appbench.models.stap.tokens import Inputs, upload
from appbench.models.stap.transformer import Network
from datamodules.batches import SignalColumns


class Window(NamedTuple):
    """A stretch of one user's events, on the host, where indices are dealt out one event at a time."""

    inputs: Inputs
    scored: Tensor
    """Rising positions of the close tokens at which a prediction is made."""
    owner: Tensor
    """[scored, indices] the app that holds each index there."""

    @classmethod
    def of(cls, events: Events, signals: SignalColumns, at: Tensor, shuffle: Shuffle, size: int) -> Window:
        columns = events.app, events.first, events.last, events.local, events.depth, events.queries.time
        (app, first, last, local, depth, asked), at = torch.stack(columns).cpu(), at.cpu()
        closes = signals[signals.kind == CLOSE_KIND].map(Tensor.cpu)
        index = torch.tensor([-1, -1, *map(shuffle.use, app.tolist())])
        gap = F.pad(pause_before_next(app[:-1], last[:-1], closes, first[1:]), (1, 0))
        inputs = Inputs(first, end_at_query(app, last, closes, asked), local, depth, gap, index.unfold(0, 3, 1).flip(1))
        return cls(inputs, 2 * at + 1, shuffle.owners(app, index[2:], at, size))


def predict(network: Network, windows: Sequence[Window]) -> tuple[Tensor, Tensor]:
    """Logits and their owners, [targets, indices] each."""
    device = network.gain.device
    inputs, scored, owner = zip(*windows, strict=True)
    lengths = [2 * len(each.first) for each in inputs]

    def attend_in_windows(depth: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        keys, values = key.split(lengths, 2), value.split(lengths, 2)
        if depth < len(network.blocks) - 1:
            return torch.cat(list(map(attend_in_window, query.split(lengths, 2), keys, values, strict=True)), 2)
        queries = query.split([len(at) for at in scored], 2)
        return torch.cat(list(map(attend_in_window, queries, keys, values, scored, strict=True)), 2)

    joined = Inputs(*map(torch.cat, zip(*inputs, strict=True)))
    rows = torch.cat([at + offset for at, offset in zip(scored, accumulate(lengths, initial=0), strict=False)])
    return network()(joined, upload(rows, device), attend_in_windows), upload(torch.cat(owner), device)
