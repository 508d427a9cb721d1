import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import Count, Schema, SequenceConfig, SequenceModule, Sequences, Share, choice
from appbench.nn import AppEmbedding, Dropout, check_heads

INITIAL_STD, TEMPERATURE = 0.02, 0.05
GAP_STEP, GAP_BUCKETS = 0.301, 64  # a bucket's width in log seconds; the last holds five years and more


class HSTU(SequenceModule):
    """Gated attention without a softmax, biased by the time between events.

    From the paper: Zhai et al., "Actions Speak Louder than Words" (ICML 2024), in the form of its public code for
    MovieLens. A layer's attention is SiLU(query . key + bias), with a learned bias for each distance and for each
    logarithmic bucket of time. Scores are cosines to the app embeddings, at a temperature of 0.05.

    Departures: the softmax is over the whole catalogue, not sampled. The source measures time up to the next
    event, and here it runs up to the query, which is that event's minute only under `suggest`.
    """

    class Config(SequenceConfig):
        window: Count = choice(200, [50, 100, 200, 400])
        width: Count = choice(64, [32, 64, 128])
        layers: Count = choice(2, [1, 2, 4])
        heads: Count = 1
        dropout: Share = choice(0.2, [0.1, 0.2, 0.5])

        def __post_init__(self) -> None:
            check_heads(self.width, self.heads)

    config: Config
    cost = 0.4

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        self.apps = AppEmbedding(schema, config.width, INITIAL_STD)
        self.positions = nn.Parameter(torch.randn(config.window, config.width) * config.width**-0.5)
        self.dropout = Dropout(config.dropout)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))

    def encode(self, batch: Sequences) -> Tensor:
        position = torch.arange(batch.app.shape[1], device=batch.app.device)
        distance = position[:, None] - position  # [T, T]
        gap = time_buckets(batch.queries.time[:, :, None] - batch.first[:, None])  # [B, T, T]
        x = self.dropout(self.apps(batch.app) * self.config.width**0.5 + self.positions[: len(position)])
        for layer in self.layers:
            x = layer(x, distance, gap)
        return F.normalize(x, dim=-1)

    def decode(self, states: Tensor) -> Tensor:
        return states / TEMPERATURE @ F.normalize(self.apps.weight[: self.schema.n_apps]).T


def time_buckets(seconds: Tensor) -> Tensor:
    return (seconds.clamp(min=1).float().log() / GAP_STEP).long().clamp(max=GAP_BUCKETS - 1)


class Layer(nn.Module):
    def __init__(self, config: HSTU.Config) -> None:
        super().__init__()
        width, self.heads, self.window = config.width, config.heads, config.window
        self.norm = nn.LayerNorm(width, eps=1e-6, elementwise_affine=False)
        self.project, self.out = nn.Linear(width, 4 * width, bias=False), nn.Linear(width, width)
        self.distance_bias = nn.Parameter(torch.randn(config.window) * INITIAL_STD)
        self.gap_bias = nn.Parameter(torch.randn(GAP_BUCKETS) * INITIAL_STD)
        self.dropout = Dropout(config.dropout)
        nn.init.normal_(self.project.weight, std=INITIAL_STD)
        nn.init.xavier_uniform_(self.out.weight)

    def forward(self, x: Tensor, distance: Tensor, gap: Tensor) -> Tensor:
        gate, *parts = F.silu(self.project(self.norm(x))).chunk(4, -1)
        value, query, key = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)  # [B, heads, T, e]
        bias = _look_up(self.distance_bias, distance.clamp(min=0)) + _look_up(self.gap_bias, gap)
        weights = F.silu(query @ key.mT + bias[:, None]).tril()
        mixed = (weights @ value).transpose(1, 2).flatten(2) / self.window
        return x + self.out(self.dropout(gate * self.norm(mixed)))


def _look_up(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, with a much cheaper gradient."""
    return table.index_select(0, index.flatten()).view(index.shape)
