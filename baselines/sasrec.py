from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import Count, Schema, SequenceConfig, SequenceModule, Sequences, Share, State, choice
from appbench.nn import AppEmbedding, Dropout, EncoderLayer, check_heads

INITIAL_STD = 0.02


class SASRec(SequenceModule):
    """Causal self-attention over the user's latest apps.

    Kang and McAuley, 2018. As there, every position of a sequence has a loss, scores are tied to the app embeddings,
    and dropout is 0.2, the rate for dense data. The layers and sizes are those of RecBole 1.2.1: post-norm, with GELU,
    and cross-entropy over the whole catalogue in place of one sampled negative. Positions count from a sequence's
    start, as in RecBole; with `cut=window` they count back from the latest event, as in the paper.

    Its validation score rises slowly and unevenly, so early stopping starts to count only at epoch 30.
    """

    class Config(SequenceConfig):
        window: Count = choice(50, [50, 100, 200])
        width: Count = choice(64, [32, 64, 128])
        layers: Count = choice(2, [1, 2, 3])
        heads: Count = 2
        hidden: Count = 256
        dropout: Share = choice(0.2, [0.1, 0.2, 0.5])

        def __post_init__(self) -> None:
            check_heads(self.width, self.heads)

    config: Config
    version = 2
    cost = 0.3
    min_epochs = 30

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        self.apps = AppEmbedding(schema, config.width, INITIAL_STD)
        self.positions = nn.Parameter(torch.randn(config.window, config.width) * INITIAL_STD)
        self.norm, self.dropout = nn.LayerNorm(config.width, eps=1e-12), Dropout(config.dropout)
        self.layers = nn.ModuleList(_layer(config) for _ in range(config.layers))

    def encode(self, batch: Sequences) -> Tensor:
        position = torch.arange(batch.app.shape[1], device=batch.app.device)
        earlier = (position <= position[:, None])[None]  # [1, T, T]
        if self.config.cut == "window":
            position = (position - batch.mask.sum(1, keepdim=True)) % self.config.window
        x = self.dropout(self.norm(self.apps(batch.app) + self.positions[position]))  # [B, T, d]
        for layer in self.layers:
            x = layer(x, earlier)
        return x

    def decode(self, states: Tensor) -> Tensor:
        return self.apps.scores(states)

    @classmethod
    def upgrade(cls, version: int, settings: dict[str, Any], state: State) -> tuple[dict[str, Any], State]:
        """Version 1 read windows."""
        return settings | {"cut": "window"}, state


def _layer(config: SASRec.Config) -> EncoderLayer:
    layer = EncoderLayer(config.width, config.heads, config.hidden, config.dropout, F.gelu)
    layer.feed_forward.dropout.p = 0  # that block drops only its output
    for name, weight in layer.named_parameters():
        if weight.ndim == 2:
            nn.init.normal_(weight, std=INITIAL_STD)
        elif name.endswith("bias"):
            nn.init.zeros_(weight)
    return layer
