"""ISWI: streaming with two overlapping KV caches, so that a reset never leaves less than half the context."""

from collections import deque
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from appbench import Event, Stream
from appbench.modeling.stream import stack_events
from appbench.models.stap.network import Network
from appbench.models.stap.settings import Settings
from appbench.models.stap.shuffle import Shuffle, unshuffle


class Instance:
    """One window as it grows: its shuffle, and every layer's keys and values."""

    def __init__(self, config: Settings, shuffle: Shuffle, device: torch.device) -> None:
        self.shuffle = shuffle
        self.owner = torch.full((config.indices,), -1, device=device)
        shape = config.layers, config.heads, config.context, config.head_width
        self.keys, self.values = (torch.empty(shape, device=device).unbind() for _ in range(2))
        self.length = 0
        """Tokens, the latest event's two included."""
        self.recent = -1, -1, -1
        """The indices of the last three events, the latest first."""

    def begin(self, app: int) -> None:
        self.recent = self.shuffle.use(app), *self.recent[:2]
        self.owner[self.recent[0]] = app
        self.length += 2

    def write(self, layer: int, key: Tensor, value: Tensor) -> None:
        """Store the latest event's two tokens, [heads, 2, head width], over any earlier version of them."""
        self.keys[layer][:, self.length - 2 : self.length] = key
        self.values[layer][:, self.length - 2 : self.length] = value

    def read(self, layer: int, query: Tensor) -> Tensor:
        """Attend from the latest open and close, or from the close alone."""
        logits = torch.bmm(query * query.shape[-1] ** -0.5, self.keys[layer][:, : self.length].mT)
        logits[:, :-1, -1] = -torch.inf  # the open does not see its close
        return torch.bmm(logits.softmax(-1), self.values[layer][:, : self.length])


class ISWI(Stream):
    """A new instance starts every half window and replaces the older of two. The older one predicts."""

    def __init__(self, network: Network, config: Settings, shuffle: Callable[[], Shuffle], n_apps: int) -> None:
        super().__init__(n_apps)
        self.config, self.shuffle, self.device = config, shuffle, network.gain.device
        self.tokens, self.network = network.tokens, network()
        self.instances: deque[Instance] = deque(maxlen=2)
        self.latest: Event | None = None
        self.gap = 0
        self.logits: Tensor | None = None
        """None until the latest event, as it now stands, has been through the network."""

    def observe(self, event: Event) -> None:
        if self.latest is not None:
            self._catch_up()
            self.gap = event.first - self.latest.last
        if not self.instances or self.instances[-1].length == 2 * self.config.stride:
            self.instances.append(Instance(self.config, self.shuffle(), self.device))
        for instance in self.instances:
            instance.begin(event.app)
        self.latest, self.logits = event, None

    def extend(self, last: int) -> None:
        assert self.latest is not None
        self.latest, self.logits = self.latest._replace(last=last), None

    def scores(self) -> Tensor:
        return unshuffle(self._catch_up(), self.instances[0].owner, self.n_apps)

    def _catch_up(self) -> Tensor:
        """Run the latest event's tokens for both instances at once, the older one's first."""
        assert self.latest is not None
        if self.logits is None:
            events = stack_events([self.latest] * len(self.instances), self.device)
            recent = events.app.new_tensor([instance.recent for instance in self.instances])
            gap = events.app.new_tensor([self.gap if instance.length > 2 else 0 for instance in self.instances])
            tokens, rotations = self.tokens(events, recent, gap)
            attends = [partial(self._attend, layer) for layer in range(self.config.layers)]
            self.logits = self.network(tokens, rotations, attends, slice(1, 2))[0]
        return self.logits

    def _attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        for instance, keys, values in zip(self.instances, key[0].split(2, 1), value[0].split(2, 1), strict=True):
            instance.write(layer, keys, values)
        asking = zip(self.instances, query[0].split(2, 1), strict=False)  # in the last layer, only the older one
        return torch.cat([instance.read(layer, queries) for instance, queries in asking], 1)[None]
