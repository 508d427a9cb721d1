"""Dropout with cheap masks: on a CPU, torch's own spends longer drawing them than a small model spends on its maths."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

OFFSETS = 2**22


def is_plain_cpu(x: Tensor) -> bool:
    """Whether shortcuts for a CPU apply: they suit neither the compiler nor mixed precision."""
    return x.is_cpu and not (torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"))


class Dropout(nn.Module):
    """`torch.nn.Dropout`. On a CPU, a mask is a stretch of one long random sequence, from a random offset."""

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
        return x * self.factors(x.shape, x) if is_plain_cpu(x) else F.dropout(x, self.p)

    def factors(self, shape: Sequence[int], like: Tensor) -> Tensor:
        """What training multiplies by: 0 or `scale`, with the type and device of `like`."""
        if not is_plain_cpu(like):
            return F.dropout(like.new_ones(shape), self.p)
        return _mask(shape, 1 - self.p).to(like.dtype).mul_(self.scale)

    def dropped(self, shape: Sequence[int]) -> Tensor:
        """A CPU mask of 1 for drop and 0 for keep, as bytes. It is shared, so do not write to it."""
        return _mask(shape, self.p)


def _mask(shape: Sequence[int], chance: float) -> Tensor:
    count, offset = math.prod(shape), int(torch.randint(OFFSETS, ()))
    return _sequence(chance, 2 + count // OFFSETS)[offset : offset + count].view(tuple(shape))


@lru_cache(8)
def _sequence(chance: float, blocks: int) -> Tensor:
    return torch.from_numpy((np.random.default_rng(0).random(blocks * OFFSETS, np.float32) < chance).view(np.uint8))
