"""MISApp's parts, put together."""

from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.modeling.module import NextAppModule
from appbench.models.misapp.config import MISAppConfig
from appbench.models.misapp.fusion import FUSIONS
from appbench.models.misapp.graphs import STRUCTURES, Pooling
from appbench.models.misapp.places import PlaceEmbedding
from appbench.models.misapp.transition import Transition
from appbench.nn import AppEmbedding, SessionGraphs
from datamodules.batches import Windows
from datamodules.schema import Schema
from datamodules.views import Part

NEARLY_ALL = 0.9


class Reading(NamedTuple):
    """What the model makes of B windows, each with G graphs."""

    session: Tensor
    """[B, d] the graphs' embeddings, weighted."""
    intent: Tensor
    """[B, d]"""
    hop_weights: Tensor
    """[B, G]"""
    node_weights: Tensor
    """[B, G, T] the attention on each app, at its first position in the window."""


class MISApp(NextAppModule):
    """Multi-hop session graphs, fused with hour and place, and decoded from the latest apps.

    A re-implementation of MISApp by the paper's equations and settings. Where the paper is silent: edges are composed
    with their direction and propagated both ways, the three graphs share one pooling, embeddings start at unit length
    and are not scaled, and feed-forward blocks are 2,048 wide, which fits its parameter count. Places without points of
    interest form one class; data with none uses place ids.

    Attention over one token needs no queries or keys, so those weights are left out.

    It reads the window's apps, and the hour and place class of the latest event, or of the query if `query` is set. It
    does not read the events' ages or the user's id.
    """

    Config = MISAppConfig
    config: MISAppConfig
    included_in = "default"

    reads_place = True
    transition_class: ClassVar[type[Transition]] = Transition
    fuses_pairs_once: ClassVar[bool] = True
    """Where a training batch has more windows than there are pairs of hour and place class, fuse the pairs."""

    def __init__(self, schema: Schema, config: MISAppConfig) -> None:
        super().__init__(schema, config)
        width = config.width
        self.apps = AppEmbedding(schema, width)
        self.input_scale = width**0.5 if config.scaled_inputs else 1.0
        self.structure = STRUCTURES[config.structure](config)
        self.pooling = Pooling(width)
        self.intent = nn.Linear(config.intent * width, width, False)
        self.hours = nn.Embedding.from_pretrained(torch.randn(24, width) * width**-0.5, False) if config.time else None
        self.places = PlaceEmbedding(schema, config) if config.place and schema.has_place else None
        self.fusions = nn.ModuleList(FUSIONS[config.fusion](config) for part in (self.hours, self.places) if part)
        self.transition = self.transition_class(config)

    def fit(self, train: Part) -> None:
        if self.places:
            self.places.fit(train.events.place[train.targets - 1])

    def remark(self) -> str:
        share = float(self.places.counts.max() / self.places.counts.sum()) if self.places else 0
        if share < NEARLY_ALL:
            return ""
        return f"One place class holds {share:.1%} of the training events, so place tells the model almost nothing."

    def forward(self, batch: Windows) -> Tensor:
        reading = self.read(batch)
        return self.apps.scores(self.transition(self.add_context(reading.session, batch), reading.intent))

    def read(self, batch: Windows) -> Reading:
        """Equations 16 to 18."""
        embeddings, latest, node_weights = self.embed_graphs(batch)
        intent = self.intent(latest.flatten(1))
        match = (embeddings * intent[:, None]).sum(-1)
        hop_weights = (match if self.config.hop_attention else torch.zeros_like(match)).softmax(-1)
        return Reading((hop_weights[..., None] * embeddings).sum(1), intent, hop_weights, node_weights)

    def embed_graphs(self, batch: Windows) -> tuple[Tensor, Tensor, Tensor]:
        """Each graph's embedding [B, G, d], the latest apps' nodes in the first [B, K, d], and the node weights."""
        graphs = SessionGraphs.of(batch.app, batch.mask)
        nodes = self.structure(graphs, self.apps(batch.app) * self.input_scale)
        embeddings, node_weights = self.pooling(nodes, graphs.is_node)
        return embeddings, nodes.mix[:, 0, -self.config.intent :] @ nodes.basis, node_weights

    def add_context(self, session: Tensor, batch: Windows) -> Tensor:
        """Equation 31, less whatever is absent."""
        moment = self.config.moment(batch)
        hour, place = moment.hour, moment.place
        if self.hours and self.places:
            return self.fusions[1](session, self.time_and_place(hour, place))
        if self.hours:
            return self.fusions[0](session, self.hours(hour) * self.input_scale)
        if self.places:
            return self.fusions[0](session, self.places(place) * self.input_scale)
        return session

    def time_and_place(self, hour: Tensor, place: Tensor) -> Tensor:
        assert self.hours is not None and self.places is not None
        hours, places = self.hours.weight * self.input_scale, self.places.table.weight * self.input_scale
        if self.fuses_pairs_once and self.training and len(hours) * len(places) < len(hour):
            pairs = self.fusions[0](hours.repeat_interleave(len(places), 0), places.repeat(len(hours), 1))
            return F.embedding(hour * len(places) + self.places.rows(place), pairs)
        return self.fusions[0](F.embedding(hour, hours), F.embedding(self.places.rows(place), places))
