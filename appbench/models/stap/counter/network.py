"""The counter's parameters: fixed codes for the indices, and blocks that start by counting."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from appbench.models.stap.counter.blocks import GUESS, Block, CodeLinear, Slots
from appbench.models.stap.counter.settings import Settings
from appbench.models.stap.tokens import DAY, FLAGS, WAVES
from appbench.models.stap.transformer import Affine, Embedding, Network

PERIOD_RANGE = 30_000  # of RoPE's longest period to its shortest: from minutes to months


class Tokens(nn.Module):
    """The codes of the last three apps side by side, and then the fused features."""

    def __init__(self, config: Settings) -> None:
        super().__init__()
        code = config.code_width
        codes = torch.eye(config.indices, code)
        if config.indices > code:
            codes = F.normalize(nn.init.orthogonal_(codes))
        self.codes = nn.Buffer(F.pad(codes, (0, 0, 0, 1)))  # index -1 is "no app"
        self.fuse = nn.Linear(WAVES + FLAGS, config.width - GUESS * code)
        with torch.no_grad():
            self.fuse.weight.mul_(0.5)[:code] = 0
            self.fuse.bias.zero_()

    def forward(self) -> Embedding:
        code = self.codes.shape[1]
        start = GUESS * code  # of the fused features
        rest = start + self.fuse.out_features - code
        tables = torch.stack([F.pad(self.codes, (slot * code, rest - slot * code)) for slot in range(GUESS)])
        return Embedding(tables, (F.pad(self.fuse.weight, (0, 0, start, 0)), F.pad(self.fuse.bias, (start, 0))))


class CounterNetwork(Network):
    def __init__(self, config: Settings) -> None:
        super().__init__()
        code = config.code_width
        self.size = config.indices
        self.tokens = Tokens(config)
        self.blocks = nn.ModuleList(Block(config, depth) for depth in range(config.layers))
        self.gain = nn.Parameter(torch.ones(config.width))
        self.head = CodeLinear(Slots.of_token(config), Slots(code, [0]), code, 0)
        with torch.no_grad():
            self.head.copy[0, GUESS] = 1
        # A head's two codes stay as they are. The periods of the rest are a geometric series that includes a day.
        steps = config.head_width // 2 - code - 1
        periods = DAY * PERIOD_RANGE ** ((np.arange(steps + 1) - round(0.6 * steps)) / steps)
        self.frequencies = np.pad(1 / periods, (code, 0))

    def embedding(self) -> Embedding:
        return self.tokens()

    def readout(self) -> Affine:
        """The output is tied to the input's codes."""
        codes, (weight, bias) = self.tokens.codes[:-1], self.head()
        return codes @ weight, codes @ bias
