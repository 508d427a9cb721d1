"""The network: one small function, shared by all apps, from a candidate's features to its score."""

from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.models.habit.layout import FEATURES

ABSENT = -1e4


class Scorer(nn.Module):
    """Scores each candidate alone, then again in the light of its rivals. Their order makes no difference."""

    visible: Tensor

    def __init__(self, width: int, hidden_groups: Collection[str] = ()) -> None:
        super().__init__()
        self.register_buffer("visible", torch.tensor([float(f.group not in hidden_groups) for f in FEATURES]))
        self.embed = nn.Linear(len(FEATURES), width)
        self.first_guess = nn.Linear(width, 1)
        self.rivals = nn.Linear(width, width)
        self.refine = nn.Linear(width, width)
        self.score = nn.Linear(width, 1)

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        """[B, K, F] features and a [B, K] mask to [B, K] scores, which are near `ABSENT` where the mask is false."""
        own = F.silu(F.linear(features, self.embed.weight * self.visible, self.embed.bias))
        guess = self.first_guess(own)[..., 0].where(mask, ABSENT)
        field = guess.softmax(1)[:, None] @ own  # [B, 1, width]
        return guess + self.score(F.silu(self.refine(own) + self.rivals(field)))[..., 0]
