"""What an event's two tokens, its open and its close, are made from. Nothing here has weights."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

DAY = 86_400
LENGTH_RATES = (0.4, 0.8, 1.6)  # of the waves that code the logarithm of a length
WAVES = 2 * (1 + 3 * len(LENGTH_RATES))
FLAGS = 4  # whether the token is a close, its app is the previous or the one before, and it is the weekend
OPEN_AND_CLOSE = torch.tensor([[0.0, 1, 1, 1], [1, 1, 1, 1]])


class Inputs(NamedTuple):
    """All that a network reads of some events: int64 columns, on the host."""

    first: Tensor
    last: Tensor
    """When the event ended, as far as is known at its query."""
    local: Tensor
    depth: Tensor
    gap: Tensor
    """Seconds since the event before ended; 0 for a window's first."""
    recent: Tensor
    """[events, 3] the indices of the event's app and of the two before it; -1 for none."""

    @classmethod
    def of_rows(cls, rows: Tensor) -> Inputs:
        """From [events, 8]: the columns side by side."""
        first, last, local, depth, gap = rows[:, :5].unbind(1)
        return cls(first, last, local, depth, gap, recent=rows[:, 5:])

    @property
    def time(self) -> Tensor:
        """[events, 2] when each opens and closes."""
        return torch.stack([self.first, self.last], 1)

    @property
    def weekend(self) -> Tensor:
        return (self.local // DAY + 3) % 7 > 4

    def features(self) -> Tensor:
        """[events, 2, WAVES + FLAGS]"""
        flags = torch.cat([self.recent[:, :1] == self.recent, self.weekend[:, None]], 1)[:, None] * OPEN_AND_CLOSE
        return torch.cat([self.waves(), flags], 2)

    def waves(self) -> Tensor:
        """[events, 2, WAVES] sines and cosines of the time of day, the dwell, the gap and the depth in the session."""
        dwell = self.time - self.first[:, None]  # 0 at an open, which cannot know how long the event will last
        clock = (self.local[:, None] + dwell) % DAY * (2 * math.pi / DAY)
        lengths = torch.stack(torch.broadcast_tensors(dwell, self.gap[:, None], self.depth[:, None]), 2)
        phases = lengths.clamp(min=0).float().log1p()[..., None] * torch.tensor(LENGTH_RATES)
        angles = torch.cat([clock[..., None], phases.flatten(2)], 2)
        return torch.cat([angles.sin(), angles.cos()], 2)


def rotations(time: Tensor, frequencies: Tensor) -> Tensor:
    """[..., frequencies, 2] RoPE's cosines and sines at these Unix times. `frequencies` are float64 turns a second.

    Whole turns are dropped in float64, because float32 resolves Unix time only to two minutes.
    """
    turns = time[..., None] * frequencies
    angles = (turns - turns.long()).float() * (2 * math.pi)
    return torch.stack([angles.cos(), angles.sin()], -1)


def upload(values: Tensor, device: torch.device) -> Tensor:
    """Send from the host to the device without waiting for its queue."""
    return values.to(device, non_blocking=True)
