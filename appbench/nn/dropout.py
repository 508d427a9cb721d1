"""Dropout with cheap masks: on a CPU, torch's own spends longer drawing them than a small model spends on its maths."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Dropout(nn.Module):
    """`torch.nn.Dropout`, drawing a byte an element. It follows torch's seed.

    Each call rounds the rate to a 256th, up or down at random, so that it is `p` on average.
    """

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    @property
    def active(self) -> bool:
        return self.training and self.p > 0

    @property
    def scale(self) -> float:
        return 1 / (1 - self.p) if self.p < 1 else 0

    def forward(self, x: Tensor) -> Tensor:
        if not self.active:
            return x
        return x * self.factors(x.shape, x) if x.is_cpu else F.dropout(x, self.p)

    def factors(self, shape: Sequence[int], like: Tensor) -> Tensor:
        """What training multiplies by: 0 or `scale`, with the type and device of `like`."""
        if not like.is_cpu:
            return F.dropout(like.new_ones(shape), self.p)
        return self.kept(shape).to(like.dtype).mul_(self.scale)

    def kept(self, shape: Sequence[int]) -> Tensor:
        """A CPU mask of 1 for keep and 0 for drop, as bytes."""
        return self._draw(shape, np.greater_equal)

    def dropped(self, shape: Sequence[int]) -> Tensor:
        """The opposite of `kept`."""
        return self._draw(shape, np.less)

    def _draw(self, shape: Sequence[int], compare: np.ufunc) -> Tensor:
        count, seed = math.prod(shape), int(torch.randint(2**62, ()))
        draws = np.random.SFC64(seed).random_raw((count + 7) // 8).view(np.uint8)[:count]
        mask = compare(draws, int(self.p * 256 + seed / 2**62))
        return torch.from_numpy(mask.view(np.uint8).reshape(shape))
