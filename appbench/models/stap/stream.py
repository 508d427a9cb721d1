"""ISWI: streaming with two overlapping KV caches, so that a reset never leaves less than half the context."""

from collections import deque
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from appbench import Event, Stream
from appbench.models.stap.attention import attend
from appbench.models.stap.closes import CLOSE_KIND, end_at_query, pause_before_next
from appbench.models.stap.settings import SharedSettings
from appbench.models.stap.shuffle import Shuffle
from appbench.models.stap.tokens import Inputs
from appbench.models.stap.transformer import Network, Transformer
from datamodules.batches import Signal, SignalColumns
from datamodules.query import Query

CATCH_UP = 32  # events that the younger instance takes in at once, which costs far less than one by one


class OneEvent:
    """A `Transformer` for the two tokens of a single event, on the CPU. It shares the weights."""

    def __init__(self, transformer: Transformer) -> None:
        self.embed, self.frequencies = _arrays(transformer.embed), transformer.frequencies.numpy()
        self.layers = [_arrays(layer[1:]) for layer in transformer.layers]
        weight, bias = transformer.head
        self.gain, self.head = _arrays((transformer.gain, (weight, torch.zeros(len(weight)) if bias is None else bias)))

    def __call__(self, row: list[int], cache: Tensor, event: int) -> Tensor:
        """The logits after the window's `event`, whose keys and values it writes to an `Instance`'s `cache`."""
        from appbench.models.stap import kernel  # Numba is slow to load, and a history taken in at once needs none

        x, turn = kernel.embed(np.array(row), *self.embed), kernel.rotations((row[0], row[1]), self.frequencies)
        for layer, ((keys,), (values,)) in zip(self.layers, cache.numpy(), strict=True):
            x = kernel.layer(x, turn, keys, values, 2 * event, int(layer is self.layers[-1]), *layer)
        return torch.from_numpy(kernel.logits(x, self.gain, self.head)[0])


def _arrays(weights: Any) -> Any:
    return weights.detach().contiguous().numpy() if torch.is_tensor(weights) else tuple(map(_arrays, weights))


class Instance:
    """One window as it grows: its shuffle, and every layer's keys and values."""

    def __init__(self, shuffle: Shuffle, cache: Tensor) -> None:
        self.shuffle = shuffle
        self.cache = cache
        """[layers, keys and values, 1, heads, tokens, head width]"""
        self.events: list[Event] = []
        self.indices = [-1, -1]
        self.cached = 0
        """How many of the events have their keys and values in the cache."""

    def add(self, event: Event) -> None:
        self.events.append(event)
        self.indices.append(self.shuffle.use(event.app))

    def end_latest(self, last: int) -> None:
        if self.events[-1].last != last:
            self.events[-1] = self.events[-1].replace(last=last)
            self.cached = min(self.cached, len(self.events) - 1)

    def row(self, at: int) -> list[int]:
        """The columns of `Inputs` for one of its events."""
        event = self.events[at]
        gap = event.gap if at else 0
        return [event.first, event.last, event.local, event.depth, gap, *reversed(self.indices[at : at + 3])]

    def run(self, transformer: Transformer, one_event: OneEvent) -> Tensor:
        """Add to the cache what it lacks, and in any case the latest event. Returns the logits after that event."""
        count = len(self.events)
        start = min(self.cached, count - 1)
        self.cached = count
        if start == count - 1:
            return one_event(self.row(start), self.cache, start)
        at = torch.arange(2 * start, 2 * count)

        def attend_to_cache(depth: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            keys, values = self.cache[depth, ..., : 2 * count, :]
            keys[:, :, 2 * start :], values[:, :, 2 * start :] = key, value
            return attend(query, keys, values, at[-query.shape[2] :])

        inputs = Inputs.of_rows(torch.tensor([self.row(event) for event in range(start, count)]))
        return transformer(inputs, slice(-1, None), attend_to_cache)[0]


class ISWI(Stream):
    """A new instance starts every half window and replaces the older of two. The older one predicts.

    Events go through the network when scores are asked for, so a long history is taken in at once.
    """

    device = torch.device("cpu")

    @torch.no_grad()
    def __init__(
        self, network: Network, config: SharedSettings, shuffle: Callable[[], Shuffle], n_apps: int, reads_closes: bool
    ) -> None:
        super().__init__(n_apps)
        self.config, self.shuffle, self.reads_closes = config, shuffle, reads_closes
        self.transformer = deepcopy(network).to(self.device)()
        self.one_event = OneEvent(self.transformer)
        self.instances: deque[Instance] = deque()
        self.latest: Event | None = None
        """As it was observed, with its query."""
        self.closes: list[Signal] = []
        """The user's first, and those since the latest event began."""

    def observe(self, event: Event) -> None:
        self._settle()
        gap = event.first - self.latest.last if self.latest else 0
        if self.latest and self.closes:
            gap = self._with_closes(pause_before_next, self.latest, event.first)
        self.latest, self.closes = event.with_query(None), self.closes[:1]
        if not self.instances or len(self.instances[-1].events) == self.config.stride:
            self.instances.append(Instance(self.shuffle(), self._free_cache()))
        event = event.replace(gap=gap)
        for instance in self.instances:
            instance.add(event)

    def extend(self, last: int) -> None:
        self.latest = self.latest and self.latest.replace(last=last)

    def ask(self, query: Query | None) -> None:
        self.latest = self.latest and self.latest.with_query(query)

    def observe_signal(self, signal: Signal) -> None:
        if self.reads_closes and signal.kind == CLOSE_KIND:
            self.closes.append(signal)

    def scores(self) -> Tensor:
        logits, held = self.logits().numpy(), self.instances[0].shuffle.held
        scores = np.full(self.n_apps, -np.inf, np.float32)
        scores[list(held)] = logits[list(held.values())]
        return torch.from_numpy(scores)

    @torch.no_grad()
    def logits(self) -> Tensor:
        """A score for each of the older instance's indices."""
        self._settle()
        older, younger = self.instances[0], self.instances[-1]
        if younger is not older and len(younger.events) - younger.cached >= CATCH_UP:
            younger.run(self.transformer, self.one_event)
        return older.run(self.transformer, self.one_event)

    def _settle(self) -> None:
        """Move the latest event's close token to its end, as that is known at its query."""
        if self.latest:
            last = self.latest.last
            if self.closes:
                last = self._with_closes(end_at_query, self.latest, self.latest.query.time)
            for instance in self.instances:
                instance.end_latest(last)

    def _with_closes(self, rule: Callable[..., Tensor], event: Event, time: int) -> int:
        app, last, now = torch.tensor([event.app, event.last, time])
        return int(rule(app, last, SignalColumns.stack(self.closes), now))

    def _free_cache(self) -> Tensor:
        """After the first two, a reset allocates nothing."""
        if len(self.instances) == 2:
            return self.instances.popleft().cache
        config = self.config
        shape = config.layers, 2, 1, config.heads, config.context, config.head_width
        return torch.from_numpy(np.empty(shape, np.float32))  # NumPy asks for huge pages, which are quicker to read
