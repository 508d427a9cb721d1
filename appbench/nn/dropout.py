"""Dropout with cheap masks: on a CPU, torch's own spends longer drawing them than a small model spends on its maths."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from datamodules.errors import UserError

OFFSETS = 2**22


def is_plain_cpu(x: Tensor) -> bool:
    """Whether shortcuts for a CPU apply: they suit neither the compiler nor mixed precision."""
    return x.is_cpu and not (torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"))


class Dropout(nn.Dropout):
    """`torch.nn.Dropout`. On a CPU, a mask is a stretch of one long random sequence, from a random offset."""

    def __init__(self, p: float) -> None:
        if not 0 <= p < 1:
            raise UserError(f"A dropout rate must be at least 0 and below 1, not {p}.")
        super().__init__(p)

    @property
    def active(self) -> bool:
        return self.training and self.p > 0

    def forward(self, x: Tensor) -> Tensor:
        if not self.active:
            return x
        return x * self.factors(x.shape, x) if is_plain_cpu(x) else F.dropout(x, self.p)

    def add(self, x: Tensor, update: Tensor) -> Tensor:
        """`x + self(update)`, in one pass."""
        return x.addcmul(update, self.factors(update.shape, update)) if self.active else x + update

    def factors(self, shape: Sequence[int], like: Tensor) -> Tensor:
        """What training multiplies by: 0 or 1 / (1 - p), with the type and device of `like`."""
        if not is_plain_cpu(like):
            return F.dropout(like.new_ones(shape), self.p)
        return self.kept(shape).to(like.dtype).mul_(1 / (1 - self.p))

    def kept(self, shape: Sequence[int]) -> Tensor:
        """A fresh mask on the CPU: bytes that are 1 where a value stays. It must not be written to."""
        count, offset = math.prod(shape), int(torch.randint(OFFSETS, ()))
        return _sequence(1 - self.p, 2 + count // OFFSETS)[offset : offset + count].view(tuple(shape))


@lru_cache(8)
def _sequence(chance: float, blocks: int) -> Tensor:
    """Bytes that are 1 with this chance, and otherwise 0."""
    return torch.from_numpy((np.random.default_rng(0).random(blocks * OFFSETS, np.float32) < chance).view(np.uint8))
