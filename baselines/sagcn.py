from typing import Any, Self

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import Count, Events, Labels, Part, Query, Schema, Share, Windows, between, choice, cross_entropy
from appbench.nn import Dropout, IdEmbedding, LongWindowConfig, LongWindowModel, PoiMix, QueryConfig, TopCounts

DAY = 86_400
TIMES = 48  # the hours of a working day, then those of a weekend day


class SAGCN(LongWindowModel):
    """A graph convolution over one graph of apps, times and places, joined where they occur together.

    After Yu et al., "Semantic-aware Spatio-temporal App Usage Representation via Graph Convolutional Network" (IMWUT
    2020), of which only the outline could be confirmed. A node's input is its own embedding, plus an app's category or
    a place's points of interest. The source trains on meta-paths; here the loss is next-app cross-entropy, and apps are
    matched with the user's long-term profile, a short-term one of the window, and the nodes of the latest app and of
    the query's time and place. The long-term profile is the mean of the user's last `history` apps, which fade with
    time at a learned rate. A node keeps its heaviest edges to each other kind. The graph counts training targets, and
    each training step leaves its own targets out of those counts.

    It reads the apps of the last `history` events, across sessions under every protocol, with their ages and
    categories. It also reads the query's hour, kind of day, place and points of interest.
    """

    class Config(LongWindowConfig, QueryConfig):
        history: NonNegativeInt = choice(512, [128, 512, 2048])
        width: Count = choice(64, [32, 64, 128])
        layers: Count = choice(2, [1, 2])
        neighbours: Count = 16
        """How many a node keeps of each other kind."""
        dropout: Share = between(0.3, 0.0, 0.5)
        lr: PositiveFloat = between(3e-3, 2e-4, 1e-2, log=True)

    config: Config
    included_in = "default"
    reads_place = True
    adaptation = True
    cost = 0.4
    version = 2

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        width, self.kinds = config.width, 3 if schema.has_place else 2
        sizes = (schema.n_apps, TIMES, schema.n_places)[: self.kinds]
        self.own = nn.ModuleList(IdEmbedding(count, width, std=0.3) for count in sizes)
        if schema.has_categories:
            self.category = nn.Buffer(schema.app_category, persistent=False)
            self.categories = IdEmbedding(schema.n_categories, width)
        if schema.has_poi:
            self.poi = PoiMix(schema)
            self.describe_place = nn.Linear(self.poi.kinds, width, bias=False)
        self.convolutions = nn.ModuleList(_identity(width, width) for _ in range(config.layers))
        self.decay = nn.Parameter(torch.tensor([0.5, 0.1]))  # for each later event, and for each log second
        if config.history:
            self.log_days = nn.Parameter(torch.zeros(()))  # in which the long-term profile fades by a factor of e
        profiles = 2 if config.history else 1
        self.dropout, self.query = Dropout(config.dropout), _identity((profiles + self.kinds) * width, width)
        self.popularity = nn.Parameter(torch.zeros(schema.n_apps))

        nodes = sum(count + 2 for count in sizes)
        self.edges = TopCounts(nodes * (self.kinds - 1), config.neighbours)  # a row for each node and other kind
        self.by_end: Tensor = nn.Buffer(torch.empty(0, dtype=torch.long), persistent=False)
        self.firsts: Tensor = nn.Buffer(torch.empty(0, dtype=torch.long), persistent=False)
        self.frozen: Tensor = nn.Buffer(torch.empty(0), persistent=False)  # the nodes' vectors, while evaluating
        self.register_load_state_dict_post_hook(_refreeze)  # type: ignore[no-untyped-call]

    @classmethod
    def upgrade(cls, version: int, settings: dict[str, Any], state: dict[str, Any]) -> tuple[Any, Any]:
        """Version 1 had no long-term profile and no query."""
        return settings | {"history": 0, "query": False}, state

    def nodes_of(self, app: Tensor, moment: Events | Query) -> Tensor:
        """[..., kinds] each app with its time and place, numbered through all three kinds."""
        first_time = self.schema.n_apps + 2
        time = first_time + moment.hour + 24 * (moment.weekday >= 5)
        return torch.stack([app, time, first_time + TIMES + 2 + moment.place][: self.kinds], -1)

    def fit(self, train: Part) -> None:
        targets = train.events[train.targets]
        nodes, others = self.nodes_of(targets.app, targets), self.kinds - 1
        row = torch.cat([nodes * others + other for other in range(others)], 1)
        self.edges.fit(train.targets, row, torch.cat([nodes.roll(other + 1, 1) for other in range(others)], 1))
        edges, nodes_in_all = self.edges.counts.flatten().nonzero()[:, 0], len(self.edges.counts) // others
        ends, order = self.edges.columns.flatten()[edges].sort(stable=True)
        self.by_end, self.firsts = edges[order], torch.searchsorted(ends, torch.arange(nodes_in_all).to(ends))

    def convolve(self, counts: Tensor) -> Tensor:
        """[nodes, width]"""
        tables: list[Tensor] = [table.weight for table in self.own]  # type: ignore[misc]
        if self.schema.has_categories:
            tables[0] = tables[0] + self.categories(self.category)
        if self.schema.has_poi:
            tables[2] = tables[2] + self.describe_place(self.poi.shares)
        x = torch.cat(tables)
        neighbours, counts = self.edges.columns.view(len(x), -1), counts.view(len(x), -1)
        weights = counts / counts.sum(1, keepdim=True).clamp(min=1)
        for depth, convolution in enumerate(self.convolutions):
            x = x.tanh() if depth else x
            around = _NeighbourSum.apply(x, neighbours, weights.type_as(x), self.by_end, self.firsts)
            x = convolution(x + around)
        return x

    def short_profile(self, window: Windows, x: Tensor) -> Tensor:
        """[B, width]"""
        later = torch.arange(self.config.window - 1, -1, -1, device=x.device)
        fading = self.decay[0] * later + self.decay[1] * window.age.clamp(min=0).log1p()  # [B, T]
        weights = (-fading).masked_fill(~window.mask, -torch.inf).softmax(1)
        return (weights[..., None] * F.embedding(window.app, x)).sum(1)

    def long_profile(self, batch: Windows, x: Tensor) -> Tensor:
        """[B, width]"""
        weights = (-batch.age / DAY / self.log_days.exp()).masked_fill(~batch.mask, -torch.inf).softmax(1)
        apps = x[: self.schema.n_apps + 2]
        return weights.new_zeros(len(weights), len(apps)).scatter_add(1, batch.app, weights) @ apps

    def rank(self, batch: Windows, x: Tensor) -> Tensor:
        nodes = self.nodes_of(batch.app[:, -1], self.config.moment(batch))
        parts = [self.short_profile(self.latest(batch), x), F.embedding(nodes, x).flatten(1)]
        if self.config.history:
            parts.append(self.long_profile(batch, x))
        query = self.query(self.dropout(torch.cat(parts, 1)))
        return F.linear(query, x[: self.schema.n_apps], self.popularity)

    def forward(self, batch: Windows) -> Tensor:
        return self.rank(batch, self.convolve(self.edges.counts) if self.training else self.frozen)

    def loss(self, batch: Windows, labels: Labels) -> Tensor:
        return cross_entropy(self.rank(batch, self.convolve(self.edges.without(labels.index))), labels.app)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            with torch.inference_mode(False), torch.no_grad():
                self.frozen = self.convolve(self.edges.counts)
        return super().train(mode)


class _NeighbourSum(torch.autograd.Function):
    """Each node's weighted sum of its neighbours. The gradient is the same sum along the reversed edges.

    Torch would sort every edge again in each step. Here `by_end` lists them in order of the neighbour that they lead
    to, and `firsts` is where each neighbour's begin.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, neighbours: Tensor, weights: Tensor, by_end: Tensor, firsts: Tensor) -> Tensor:
        ctx.save_for_backward(weights, by_end, firsts)
        return F.embedding_bag(neighbours, x.detach(), per_sample_weights=weights, mode="sum")

    @staticmethod
    def backward(ctx: Any, d_sum: Tensor) -> tuple[Tensor | None, ...]:
        weights, by_end, firsts = ctx.saved_tensors
        starts, shares = by_end // weights.shape[1], weights.take(by_end).type_as(d_sum)
        return F.embedding_bag(starts, d_sum, firsts, per_sample_weights=shares, mode="sum"), None, None, None, None


def _identity(inputs: int, outputs: int) -> nn.Linear:
    """A layer that starts by passing on its first inputs. Training then begins from likeness to the profile."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.eye_(layer.weight)
    return layer


def _refreeze(model: SAGCN, _: object) -> None:
    model.train(model.training)
