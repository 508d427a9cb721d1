from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import Count, Part, Schema, Share, UserError, Windows, between, choice
from appbench.nn import (
    HALF_HOURS,
    WEIGHT_DECAYS,
    AppEmbedding,
    Attention,
    DecoderLayer,
    Dropout,
    EncoderLayer,
    FeedForward,
    IdEmbedding,
    LongWindowConfig,
    LongWindowModel,
    PoiMix,
    half_hour,
    sinusoids,
)

RUNS = 1, 3, 5, 7, 9  # the lengths of hyperedges
SESSIONS = RECENT = 4
TIME_WIDTH, PLACE_WIDTH = 8, 32


class Hypergraph(LongWindowModel):
    """Attention over a hypergraph whose edges are runs of apps, then a Transformer over sessions.

    The hypergraph model in MISApp's comparison, at the sizes of its official code (tsinghua-fib-lab,
    MobileAppUsagePrediction-Dynamic-Graph). It reads the user's last four sessions, the open one included, and
    builds a hypergraph for each. Here a session is cut to its last `window` events, so that samples can be batched, and
    takes the time of its last event. The four latest apps, which skip the Transformer, may come from earlier sessions.
    Place vectors are learned, from the id and the points of interest, where the source has them precomputed. The
    learning rate is three times the source's, which steps after every sample.

    It reads each event's app, half hour of the day, place and points of interest, and where sessions begin. It reads
    earlier sessions under every protocol.
    """

    class Config(LongWindowConfig):
        window: Count = choice(8, [4, 8, 16])
        """The most events of a session."""
        history: NonNegativeInt = 256
        """How many events back the sessions may lie. With 0, they are one window as it stood after each quarter."""
        width: Annotated[int, Field(ge=2, multiple_of=2)] = choice(64, [32, 64, 128])
        layers: Count = choice(2, [1, 2])
        hidden: Count = 2048
        """Of the encoder's feed-forward block."""
        dropout: Share = between(0.2, 0.0, 0.5)
        lr: PositiveFloat = between(3e-3, 2e-4, 1e-2, log=True)
        weight_decay: NonNegativeFloat = choice(1e-4, WEIGHT_DECAYS)

        def __post_init__(self) -> None:
            super().__post_init__()
            if not self.history and self.window % SESSIONS:
                raise UserError("With no history, the window of hypergraph must be a multiple of 4.")

    config: Config
    included_in = "default"
    reads_place = True
    adaptation = True
    cost = 2.0
    version = 2

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        width, dropout, window = config.width, config.dropout, config.window
        joined = width + TIME_WIDTH + (PLACE_WIDTH if schema.has_place else 0)
        step = window if config.history else window // SESSIONS
        self.ends = slice(step - 1, None, step)  # the positions of a window at which a session ends
        self.apps, self.times = AppEmbedding(schema, width), nn.Embedding(HALF_HOURS, TIME_WIDTH)
        self.layers = nn.ModuleList(HypergraphAttention(width, dropout) for _ in range(config.layers))
        self.app_sessions = _Sessions(width, dropout, self.ends)
        if schema.has_place:
            self.places = IdEmbedding(schema.n_places, PLACE_WIDTH)
            self.place_sessions = _Sessions(PLACE_WIDTH, dropout, self.ends)
        if schema.has_poi:
            self.poi = nn.Sequential(mix := PoiMix(schema), nn.Linear(mix.kinds, PLACE_WIDTH))
        self.encoder = EncoderLayer(joined, 2, config.hidden, dropout)
        self.decoder = DecoderLayer(joined, 2, 4 * joined, dropout)
        self.mix = nn.Sequential(nn.Linear(1 + RECENT, 8), nn.ReLU(), nn.Linear(8, 1))
        self.query = nn.Linear(joined, width)
        self.positions = nn.Buffer(sinusoids(torch.arange(SESSIONS), joined), persistent=False)
        runs = torch.cat([torch.eye(window).unfold(0, length, 1).sum(2) for length in RUNS if length <= window])
        self.runs = nn.Buffer(runs, persistent=False)  # [edges, T]

    @classmethod
    def upgrade(cls, version: int, settings: dict[str, Any], state: dict[str, Any]) -> tuple[Any, Any]:
        """Version 1 read one window."""
        return settings | {"history": 0}, state

    def history_lengths(self, part: Part) -> Tensor:
        return torch.cat([self.sessions(b).mask.reshape(len(b), -1).sum(1) for b, _ in self.view.loader(part)])

    def sessions(self, batch: Windows) -> Windows:
        """[4 * B, T] each sample's sessions as windows, oldest first. One that the user lacks is all padding."""
        if not self.config.history:
            return batch
        end = torch.full_like(batch.app[:, :1], batch.app.shape[1] - 1)
        back = torch.arange(self.config.window - 1, -1, -1, device=end.device)
        positions: list[Tensor] = []
        for _ in range(SESSIONS):
            depth = batch.depth.gather(1, end.clamp(min=0))
            positions.insert(0, (end - back).where(back <= depth, -1))
            end = end - depth - 1
        position = torch.cat(positions, 1)  # [B, 4 * T] in the batch; below 0 where there is no event

        def take(column: Tensor) -> Tensor:
            return column.gather(1, position.clamp(min=0)).view(-1, self.config.window)

        real, events = take(batch.mask) & (position >= 0).view(-1, self.config.window), batch.map(take)
        return Windows(
            {**events.columns, "app": events.app.where(real, batch.n_apps + 1)}, real, batch.user, batch.n_apps
        )

    def incidence(self, batch: Windows) -> tuple[Tensor, Tensor]:
        """[B, T, edges] whether each position's app is in each edge, and [B, T, 1] where each app first stands."""
        same = batch.app[:, :, None] == batch.app[:, None]
        whole = (~batch.mask).float() @ self.runs.T == 0  # [B, edges] runs with no padding
        return (same.float() @ self.runs.T > 0) & whole[:, None], ~same.tril(-1).any(2, keepdim=True)

    def forward(self, batch: Windows) -> Tensor:
        windows = self.sessions(batch)
        member, first = self.incidence(windows)
        pools, reads = _allow(member & first), _allow(member)
        # [windows, T, width] the node at each position. Training projects each app once, however often it stands.
        table = self.apps.weight if self.training else self.apps(windows.app)
        nodes = self.layers[0](table * self.config.width**0.5, pools, reads, windows.app if self.training else None)
        for layer in self.layers[1:]:
            nodes = layer(nodes, pools, reads)

        times = self.times(half_hour(windows))
        events, sessions = [nodes, times], [self.app_sessions(nodes, windows.mask), times[:, self.ends]]
        if self.schema.has_place:
            places = self.places(windows.place) + (self.poi(windows.place) if self.schema.has_poi else 0)
            events.append(places)
            sessions.append(self.place_sessions(places, windows.mask))
        x = torch.cat(sessions, 2).view(len(batch), SESSIONS, -1)
        real = windows.mask[:, self.ends].reshape(len(batch), 1, SESSIONS)
        intent = self.decoder(x[:, -1:], self.encoder(x + self.positions, real), memory_mask=real)  # [B, 1, joined]
        recent = _latest(events, windows.mask.reshape(len(batch), -1))
        return self.apps.scores(self.query(self.mix(torch.cat([intent, recent], 1).mT)[..., 0]))


class HypergraphAttention(nn.Module):
    """A learned query pools each edge's nodes, then each node attends to its edges."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.value, self.edge_query = nn.Linear(width, width, bias=False), nn.Linear(width, 1, bias=False)
        self.node_query, self.dropout = nn.Linear(width, width, bias=False), Dropout(dropout)

    def forward(self, nodes: Tensor, pools: Tensor, reads: Tensor, app: Tensor | None = None) -> Tensor:
        """`pools` and `reads`, [B, T, edges] each, are added to the logits. Edges are kept as mixes of nodes.

        `nodes` is [B, T, width]. With `app` [B, T], it is instead a table of all apps, whose last row is padding.
        """
        values, queries = self.value(nodes), self.node_query(nodes)
        weights = self.edge_query(F.leaky_relu(values, 0.2))
        if app is not None:
            nodes, values, queries, weights = (F.embedding(app, each, -1) for each in (nodes, values, queries, weights))
        edges = (weights + pools).softmax(1)  # [B, T, edges]
        logits = queries @ values.mT * values.shape[-1] ** -0.5 @ edges  # [B, T, edges]
        return self.dropout.add(nodes, (logits + reads).softmax(2) @ edges.mT @ values)


class _Sessions(nn.Module):
    """[windows, T, d] -> [windows, ends, d]: one pre-norm attention layer, read where each session ends."""

    def __init__(self, width: int, dropout: float, ends: slice) -> None:
        super().__init__()
        self.ends = ends
        self.attention, self.feed_forward = Attention(width, 1, dropout), FeedForward(width, width, dropout)
        self.norms, self.dropout = nn.ModuleList(nn.LayerNorm(width) for _ in range(3)), Dropout(dropout)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        normed, visible = self.norms[0](x), real[:, None].expand(-1, x.shape[1], -1).tril()
        x = x[:, self.ends] + self.dropout(self.attention(normed[:, self.ends], normed, visible[:, self.ends]))
        return self.norms[2](x + self.dropout(self.feed_forward(self.norms[1](x))))


def _latest(parts: list[Tensor], real: Tensor) -> Tensor:
    """[B, 4, joined] the parts at each sample's last `real` [B, positions], after zeros where there are too few."""
    order = real * torch.arange(1, real.shape[1] + 1, device=real.device)
    chosen = order.topk(RECENT).indices.flip(1)
    rows = chosen + real.shape[1] * torch.arange(real.shape[0], device=real.device)[:, None]
    return torch.cat([F.embedding(rows, part.flatten(0, 1)) for part in parts], 2) * real.gather(1, chosen)[..., None]


def _allow(mask: Tensor) -> Tensor:
    return torch.where(mask, 0.0, -1e9)
