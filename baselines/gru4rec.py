from typing import Any

import torch
from torch import Tensor, nn

from appbench import Count, RecurrentModule, Schema, SequenceConfig, Sequences, Share, State, choice
from appbench.nn import GRU, AppEmbedding, Dropout


class GRU4Rec(RecurrentModule):
    """A GRU over the user's latest apps.

    Hidasi et al., 2016. As there, every step of a sequence has a loss. The form and sizes are those of RecBole 1.2.1:
    one layer without biases, scores tied to the app embeddings, and cross-entropy over the whole catalogue in place of
    the paper's sampled ranking losses. Unlike RecBole's, its initial embeddings do not shrink as the catalogue grows.
    """

    class Config(SequenceConfig):
        width: Count = choice(64, [32, 64, 128])
        hidden: Count = choice(128, [64, 128, 256])
        dropout: Share = choice(0.3, [0.0, 0.1, 0.3, 0.5])

    config: Config
    version = 2
    cost = 0.3

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        self.apps, self.dropout = AppEmbedding(schema, config.width), Dropout(config.dropout)
        self.gru = GRU(config.width, config.hidden, bias=False)
        self.read_out = nn.Linear(config.hidden, config.width)
        for weight in self.gru.parameters():
            nn.init.xavier_uniform_(weight)

    def recur(self, batch: Sequences, start: Tensor | None) -> Tensor:
        return self.gru.states(self.dropout(self.apps(batch.app)), start=start)

    def decode(self, states: Tensor) -> Tensor:
        return self.apps.scores(self.read_out(states))

    @classmethod
    def upgrade(cls, version: int, settings: dict[str, Any], state: State) -> tuple[dict[str, Any], State]:
        """Version 1 read windows, through a cell of our own."""
        for source, name in (("input", "ih"), ("state", "hh")):
            parts = [state.pop(f"cell.{part}_from_{source}.weight") for part in ("gates", "new")]
            state[f"gru.weight_{name}_l0"] = torch.cat(parts)
        return settings | {"cut": "window"}, state
