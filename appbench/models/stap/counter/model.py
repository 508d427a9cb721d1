"""The counter as a model: its shuffle and its optimiser."""

import math
from typing import Any

import torch

from appbench import Events, Schema, Span
from appbench.models.stap.base import IndexTransformer
from appbench.models.stap.counter.network import CounterNetwork
from appbench.models.stap.counter.settings import Settings
from appbench.models.stap.shuffle import Shuffle

SHARED_PACE = 8  # the learning rate of copies, gains, biases and the feature fusion, over that of dense weights


class STAPCounter(IndexTransformer):
    """Our variant of STAP, whose initial weights count app transitions, so that it predicts well before any training.

    From STAP (Fan and Liu, arXiv 2605.29863) it takes virtual indices, two tokens an event, pre-norm RMSNorm and SwiGLU
    blocks, RoPE on timestamps, and ISWI. Unlike STAP, its indices have fixed orthogonal codes, each token carries the
    two apps before it, and its heads are set by hand to count what followed them. Its layers treat all indices alike,
    so the shuffle hardly changes its scores. Its results say nothing about the paper's claims.
    """

    Config = Settings
    config: Settings

    predicts_untrained = True
    included_in = "default"
    cost = 3.0
    shortest_window = 256

    def __init__(self, schema: Schema, config: Settings) -> None:
        super().__init__(schema, config)
        self.network = CounterNetwork(config)

    def training_shuffle(self, span: Span) -> Shuffle:
        indices = self.config.indices
        return Shuffle(torch.randperm(indices).tolist() if self.config.shuffle else range(indices))

    def evaluation_shuffle(self) -> Shuffle:
        return super().evaluation_shuffle() if self.config.shuffle else Shuffle(range(self.config.indices))

    def augment(self, events: Events) -> Events:
        factor = math.exp(self.config.stretch * torch.randn(()))
        first, last = ((time.double() * factor).long() for time in (events.first, events.last))
        return events.replace(first=first, last=last)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [
            {"params": [], "peak": self.config.lr, "weight_decay": self.config.weight_decay},
            {"params": [], "peak": self.config.lr * SHARED_PACE, "weight_decay": 0.0},
        ]
        for name, weight in self.named_parameters():
            groups[0 if name.endswith(".dense") else 1]["params"].append(weight)
        return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
