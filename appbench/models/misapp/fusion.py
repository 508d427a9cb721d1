"""Ways to fuse two vectors, [B, d] and [B, d] -> [B, d]: the paper's own, and the five it compares in table V."""

import torch
from torch import Tensor, nn

from appbench.models.misapp.config import MISAppConfig


class CrossModalGated(nn.Module):
    """Equations 27 to 30: in each head, one side's query and the other's key gate the other's value."""

    def __init__(self, config: MISAppConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.first, self.second = (nn.Linear(config.width, 3 * config.width, False) for _ in range(2))

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        q1, k1, v1 = self.first(x1).unflatten(-1, (3, self.heads, -1)).unbind(1)  # [B, heads, d / heads]
        q2, k2, v2 = self.second(x2).unflatten(-1, (3, self.heads, -1)).unbind(1)
        return (self.gate(q1, k2) * v2 + self.gate(q2, k1) * v1).flatten(1) / 2

    @staticmethod
    def gate(query: Tensor, key: Tensor) -> Tensor:
        return ((query * key).sum(-1, keepdim=True) * query.shape[-1] ** -0.5).sigmoid()


class Sum(nn.Module):
    def __init__(self, config: MISAppConfig) -> None:
        super().__init__()

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return x1 + x2


class Mean(Sum):
    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return (x1 + x2) / 2


class CNN(nn.Module):
    """Two convolutions along the features of the pair, stacked as 2 by d."""

    def __init__(self, config: MISAppConfig) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv1d(2, config.heads, 3, padding=1), nn.ReLU(), nn.Conv1d(config.heads, 1, 3, padding=1)
        )

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return self.layers(torch.stack([x1, x2], 1))[:, 0]


class MLP(nn.Module):
    def __init__(self, config: MISAppConfig) -> None:
        super().__init__()
        width = config.width
        self.layers = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return self.layers(torch.cat([x1, x2], -1))


class Gated(nn.Module):
    """Each side gates itself, without seeing the other."""

    def __init__(self, config: MISAppConfig) -> None:
        super().__init__()
        self.first, self.second = (nn.Linear(config.width, config.width) for _ in range(2))

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return self.first(x1).sigmoid() * x1 + self.second(x2).sigmoid() * x2


FUSIONS = {"cmgf": CrossModalGated, "sum": Sum, "mean": Mean, "cnn": CNN, "mlp": MLP, "gated": Gated}
