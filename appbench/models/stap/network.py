"""The Transformer, which reads and predicts virtual indices only."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.models.stap.blocks import Affine, Attend, Block, CodeLinear, Layer, Slots, rms_norm
from appbench.models.stap.settings import Settings
from appbench.models.stap.tokens import GUESS, Tokens


class Assembled(NamedTuple):
    """The network's arithmetic on its assembled weights."""

    layers: list[Layer]
    gain: Tensor
    head: Affine

    def __call__(self, x: Tensor, rotations: Tensor, attends: Sequence[Attend], rows: Tensor | slice) -> Tensor:
        """Tokens -> [rows, indices] logits. `attends` has one entry a layer; the last layer computes only `rows`."""
        for layer, attend in zip(self.layers, attends, strict=True):
            x = layer(x, rotations, attend, rows if layer is self.layers[-1] else slice(None))
        return F.linear(rms_norm(x, self.gain), *self.head)


class Network(nn.Module):
    def __init__(self, config: Settings) -> None:
        super().__init__()
        code = config.code_width
        self.tokens = Tokens(config)
        self.blocks = nn.ModuleList(Block(config, depth) for depth in range(config.layers))
        self.gain = nn.Parameter(torch.ones(config.width))
        self.head = CodeLinear(Slots.filling(config.width, code), Slots(code, [0]), code, 0)
        with torch.no_grad():
            self.head.copy[0, GUESS] = 1

    def forward(self) -> Assembled:
        codes, (weight, bias) = self.tokens.codes[:-1], self.head()  # the output is tied to the input's codes
        return Assembled([block() for block in self.blocks], self.gain, (codes @ weight, codes @ bias))
