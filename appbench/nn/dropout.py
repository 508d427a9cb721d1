"""Dropout with cheap masks: on a CPU, torch's own spends longer drawing them than a small model spends on its maths."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Dropout(nn.Module):
    """`torch.nn.Dropout`, drawing 16 bits an element. It follows torch's seed."""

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
        if not x.is_cpu:
            return F.dropout(x, self.p)
        return x * self.kept(x.shape).to(x.dtype).mul_(self.scale)

    def kept(self, shape: torch.Size) -> Tensor:
        """A CPU mask of 1 for keep and 0 for drop, as bytes."""
        count = shape.numel()
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw((count + 3) // 4)
        keep = bits.view(np.uint16)[:count] >= round(self.p * 2**16)
        return torch.from_numpy(keep.view(np.uint8)).view(shape)
