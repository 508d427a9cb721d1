"""The Transformer's two-layer feed-forward block."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.nn.dropout import Dropout, is_plain_cpu

Activation = Callable[[Tensor], Tensor]
BLOCK = 2**19  # hidden values that are worked on at once, so that they stay in a CPU's cache


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, dropout: float, activation: Activation = F.relu, bias: bool = True):
        super().__init__()
        self.expand, self.contract = nn.Linear(width, hidden, bias), nn.Linear(hidden, width, bias)
        self.activation, self.dropout = activation, Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        if self.activation is F.relu and self.dropout.active and is_plain_cpu(x):
            return self._train_on_cpu(x.flatten(0, -2)).view_as(x)
        return self.contract(self.dropout(self.activation(self.expand(x))))

    def _train_on_cpu(self, x: Tensor) -> Tensor:
        """The same result. Dropout comes first and unseen by autograd, as ReLU passes no gradient to a zero anyway."""
        width = self.expand.out_features
        rows, blocks = max(1, BLOCK // width), []
        weight = self.contract.weight / (1 - self.dropout.p)
        for block, kept in zip(x.split(rows), self.dropout.kept((len(x), width)).split(rows), strict=True):
            hidden = self.expand(block)
            hidden.detach().mul_(kept)
            blocks.append(F.linear(hidden.relu_(), weight, self.contract.bias))
        return torch.cat(blocks)
