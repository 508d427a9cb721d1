"""The Transformer's two-layer feed-forward block."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional as F

from appbench.nn.dropout import Dropout, is_plain_cpu

Activation = Callable[[Tensor], Tensor]


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, dropout: float, activation: Activation = F.relu, bias: bool = True):
        super().__init__()
        self.expand, self.contract = nn.Linear(width, hidden, bias), nn.Linear(hidden, width, bias)
        self.activation, self.dropout = activation, Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        if self.activation is F.relu and self.dropout.active and is_plain_cpu(x):
            hidden = self.expand(x.flatten(0, -2))
            hidden.detach().mul_(self.dropout.kept(hidden.shape))  # unseen by autograd: ReLU passes a zero no gradient
            return F.linear(hidden.relu_(), self.contract.weight / (1 - self.dropout.p), self.contract.bias).view_as(x)
        return self.contract(self.dropout(self.activation(self.expand(x))))
