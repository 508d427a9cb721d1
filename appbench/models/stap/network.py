"""STAP's parameters: a learned vector for each index, and ordinary blocks. All start at random."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.models.stap.settings import SharedSettings
from appbench.models.stap.tokens import FLAGS, WAVES
from appbench.models.stap.transformer import Embedding, Layer, Network

SHORTEST_PERIOD, LONGEST_PERIOD = 6, 6e7  # of RoPE, in seconds


class Block(nn.Module):
    def __init__(self, config: SharedSettings, spread: float) -> None:
        super().__init__()
        width, inner = config.width, config.heads * config.head_width
        self.heads = config.heads
        self.attention_gain, self.feed_gain = (nn.Parameter(torch.ones(width)) for _ in range(2))
        self.query, self.key_value = nn.Linear(width, inner), nn.Linear(width, 2 * inner)
        self.out = nn.Linear(inner, width)
        self.expand, self.contract = nn.Linear(width, 2 * config.hidden), nn.Linear(config.hidden, width)
        for weight in self.key_value.weight.data.chunk(2):
            nn.init.orthogonal_(weight)
        for linear in (self.query, self.out, self.contract):
            nn.init.normal_(linear.weight, std=spread)

    def forward(self) -> Layer:
        linears = self.query, self.key_value, self.out, self.expand, self.contract
        return Layer(self.heads, self.attention_gain, self.feed_gain, *((each.weight, each.bias) for each in linears))


class STAPNetwork(Network):
    def __init__(self, config: SharedSettings, size: int, spread: float) -> None:
        """`spread` is that of the weights that start near zero: the queries', and all that write an output."""
        super().__init__()
        width, pairs = config.width, config.head_width // 2
        self.size = size
        self.indices = nn.Parameter(F.normalize(nn.init.orthogonal_(torch.empty(size, width))) * width**0.5)
        self.actions = nn.Parameter(0.4 * torch.randn(2, width))  # open and close
        self.fuse = nn.Linear(WAVES, width)
        self.blocks = nn.ModuleList(Block(config, spread) for _ in range(config.layers))
        self.gain = nn.Parameter(spread * torch.randn(width))
        still = pairs // 4  # these match indices however far apart their tokens are
        self.frequencies = np.pad(1 / np.geomspace(SHORTEST_PERIOD, LONGEST_PERIOD, pairs - still), (0, still))

    def embedding(self) -> Embedding:
        """Of the flags it reads only the first, which tells a close from an open."""
        opens, closes = self.actions
        flags = F.pad((closes - opens)[:, None], (0, FLAGS - 1))
        return Embedding(self.indices[None], (torch.cat([self.fuse.weight, flags], 1), self.fuse.bias + opens))

    def readout(self) -> tuple[Tensor, None]:
        """The output is tied to the input's vectors."""
        return self.indices * len(self.gain) ** -0.5, None
