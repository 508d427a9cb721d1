"""The Transformer, which reads and predicts virtual indices only."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.models.stap.blocks import Attend, Block, CodeLinear, Slots, rms_norm
from appbench.models.stap.settings import Settings
from appbench.models.stap.tokens import GUESS, Tokens


class Network(nn.Module):
    def __init__(self, config: Settings) -> None:
        super().__init__()
        code = config.code_width
        self.tokens = Tokens(config)
        self.blocks = nn.ModuleList(Block(config, depth) for depth in range(config.layers))
        self.gain = nn.Parameter(torch.ones(config.width))
        self.head = CodeLinear(Slots.of_token(config), Slots(code, [0]), code, 0)
        with torch.no_grad():
            self.head.copy[0, GUESS] = 1

    def forward(self, x: Tensor, rotations: Tensor, attend: Attend, rows: Tensor, attend_rows: Attend) -> Tensor:
        """Tokens -> [rows, indices] logits. The last layer computes only `rows`."""
        *layers, last = (block() for block in self.blocks)
        for layer in layers:
            x = layer(x, rotations, attend, slice(None))
        return self.readout()(last(x, rotations, attend_rows, rows))

    def readout(self) -> Callable[[Tensor], Tensor]:
        """The map from the last layer's output to logits, which is tied to the input's codes."""
        weight, bias = (self.tokens.codes[:-1] @ part for part in self.head())
        return lambda x: F.linear(rms_norm(x, self.gain), weight, bias)
