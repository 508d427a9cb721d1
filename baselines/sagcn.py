from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import Events, Labels, NextAppModule, Part, Schema, WindowConfig, Windows, between, choice, cross_entropy
from appbench.nn import Dropout, IdEmbedding, PoiMix

TIMES = 48  # the hours of a working day, then those of a weekend day


class SAGCN(NextAppModule):
    """A graph convolution over one graph of apps, times and places, joined where they occur together.

    After Yu et al., "Semantic-aware Spatio-temporal App Usage Representation via Graph Convolutional Network" (IMWUT
    2020), of which only the outline could be confirmed. Nodes start from their own vector, plus an app's category or a
    place's points of interest. The source trains on meta-paths; here the loss is next-app cross-entropy, with a query
    made from a decaying profile of the window and the latest event's three nodes. A node keeps its heaviest edges to
    each other kind. The graph counts training targets, and a training step leaves out those that it predicts.
    """

    class Config(WindowConfig):
        width: int = choice(64, [32, 64, 128])
        layers: int = choice(2, [1, 2])
        neighbours: int = 16
        """How many a node keeps of each other kind."""
        dropout: float = between(0.1, 0.0, 0.5)

    config: Config
    reads_place = True
    adaptation = True
    cost = 0.15

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        width, self.kinds = config.width, 2 + schema.has_place
        self.own = nn.ModuleList(
            IdEmbedding(count, width, std=1) for count in (schema.n_apps, TIMES, schema.n_places)[: self.kinds]
        )
        if schema.has_categories:
            self.category = nn.Buffer(schema.app_category, persistent=False)
            self.categories = IdEmbedding(schema.n_categories, width)
        if schema.has_poi:
            self.poi = PoiMix(schema)
            self.describe_place = nn.Linear(self.poi.kinds, width, bias=False)
        self.convolutions = nn.ModuleList(nn.Linear(width, width) for _ in range(config.layers))
        self.decay = nn.Parameter(torch.tensor([0.5, 0.1]))  # for each later event, and for each log second
        self.query = nn.Sequential(Dropout(config.dropout), nn.Linear((1 + self.kinds) * width, width))
        self.popularity = nn.Parameter(torch.zeros(schema.n_apps))

        shape = sum(len(table.weight) for table in self.own), (self.kinds - 1) * config.neighbours  # type: ignore[arg-type]
        self.neighbours, self.counts = nn.Buffer(torch.zeros(shape, dtype=torch.long)), nn.Buffer(torch.zeros(shape))
        self.frozen = nn.Buffer(torch.empty(0), persistent=False)  # the nodes' vectors, while evaluating
        self.register_load_state_dict_post_hook(_refreeze)

    def nodes_of(self, events: Events) -> Tensor:
        """[..., kinds] each event's app, time and place, numbered through all three kinds."""
        first_time = self.schema.n_apps + 2
        time = first_time + events.hour + 24 * (events.weekday >= 5)
        return torch.stack([events.app, time, first_time + TIMES + 2 + events.place][: self.kinds], -1)

    def fit(self, train: Part) -> None:
        nodes, (size, _), kept = self.nodes_of(train.events[train.targets]), self.counts.shape, self.config.neighbours
        others = range(1, self.kinds)
        row = torch.cat([nodes * len(others) + shift - 1 for shift in others], 1)  # one for each node and other kind
        neighbour = torch.cat([nodes.roll(shift, 1) for shift in others], 1)
        edges, edge_of, counts = (row * size + neighbour).unique(return_inverse=True, return_counts=True)
        row, neighbour = edges // size, edges % size
        heaviest_first = (row * (len(train) + 1) - counts).argsort(stable=True)
        rank = heaviest_first.argsort() - torch.searchsorted(row, row)
        cell, keep = row * kept + rank, rank < kept
        self.neighbours.view(-1)[cell[keep]], self.counts.view(-1)[cell[keep]] = neighbour[keep], counts[keep].float()
        self.targets, self.cells = train.targets, cell.where(keep, self.counts.numel())[edge_of]

    def counts_without(self, targets: Tensor) -> Tensor:
        """[nodes, neighbours] the edges' weights, had these training targets never happened."""
        cells = self.cells[torch.searchsorted(self.targets, targets)].flatten()
        counts = F.pad(self.counts.flatten(), (0, 1))  # the last cell stands for the edges that were not kept
        return counts.index_add_(0, cells, counts.new_ones(len(cells)), alpha=-1)[:-1].view_as(self.counts)

    def convolve(self, counts: Tensor) -> Tensor:
        """[nodes, width]"""
        tables: list[Tensor] = [table.weight for table in self.own]  # type: ignore[misc]
        if self.schema.has_categories:
            tables[0] = tables[0] + self.categories(self.category)
        if self.schema.has_poi:
            tables[2] = tables[2] + self.describe_place(self.poi.shares)
        x, weights = torch.cat(tables), F.normalize(counts, p=1)
        for depth, convolution in enumerate(self.convolutions):
            x = x.tanh() if depth else x
            x = convolution(x + F.embedding_bag(self.neighbours, x, per_sample_weights=weights, mode="sum"))
        return x

    def rank(self, batch: Windows, x: Tensor) -> Tensor:
        later = torch.arange(self.config.window - 1, -1, -1, device=x.device)
        fading = self.decay[0] * later + self.decay[1] * batch.age.clamp(min=0).log1p()  # [B, T]
        weights = (-fading).masked_fill(~batch.mask, -torch.inf).softmax(1)
        profile = (weights[..., None] * F.embedding(batch.app, x)).sum(1)  # [B, width]
        latest = F.embedding(self.nodes_of(batch[:, -1]), x).flatten(1)  # [B, kinds * width]
        return F.linear(self.query(torch.cat([profile, latest], 1)), x[: self.schema.n_apps], self.popularity)

    def forward(self, batch: Windows) -> Tensor:
        return self.rank(batch, self.convolve(self.counts) if self.training else self.frozen)

    def loss(self, batch: Windows, labels: Labels) -> Tensor:
        return cross_entropy(self.rank(batch, self.convolve(self.counts_without(labels.index))), labels.app)

    def train(self, mode: bool = True) -> Self:
        if not mode:
            self.frozen = self.convolve(self.counts).detach()
        return super().train(mode)


def _refreeze(model: SAGCN, _: object) -> None:
    model.train(model.training)
