"""The Transformer's two-layer feed-forward block."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional as F

from appbench.nn.dropout import Dropout

Activation = Callable[[Tensor], Tensor]


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, dropout: float, activation: Activation = F.relu, bias: bool = True):
        super().__init__()
        self.expand, self.contract = nn.Linear(width, hidden, bias), nn.Linear(hidden, width, bias)
        self.activation, self.dropout = activation, Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        if self.activation is not F.relu or not x.is_cpu or not self.dropout.active:
            return self.contract(self.dropout(self.activation(self.expand(x))))
        # The wide layer is never copied. Autograd need not see the mask: ReLU passes no gradient where its output is 0.
        hidden = self.expand(x.reshape(-1, x.shape[-1]))
        hidden.detach().mul_(self.dropout.kept(hidden.shape))
        out = F.linear(hidden.relu_(), self.contract.weight) * self.dropout.scale
        return (out if self.contract.bias is None else out + self.contract.bias).view(x.shape)
