"""Events as tokens: an open and a close for each, and the rotations that carry their timestamps.

What has no weights is in NumPy, whose calls cost a stream far less than torch's.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.models.stap.settings import Settings

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
APP, PREVIOUS, EARLIER, GUESS = range(4)
"""A token starts with slots for the codes of the last three apps and of the next one. Time features follow."""
DAY = 86_400
PERIOD_RANGE = 30_000  # of RoPE's longest period to its shortest: from minutes to months
LENGTH_RATES = np.array([0.4, 0.8, 1.6])  # of the waves that code the logarithm of a length
WAVES, FLAGS = 1 + 3 * len(LENGTH_RATES), 4


class Tokens(nn.Module):
    def __init__(self, config: Settings) -> None:
        super().__init__()
        code = config.code_width
        codes = torch.eye(config.indices, code)
        if config.indices > code:
            codes = F.normalize(nn.init.orthogonal_(codes))
        self.codes = nn.Buffer(F.pad(codes, (0, 0, 0, 1)))  # index -1 is "no app"
        self.fuse = nn.Linear(2 * WAVES + FLAGS, config.width - GUESS * code)
        with torch.no_grad():
            self.fuse.weight.mul_(0.5)[:code] = 0
            self.fuse.bias.zero_()

        self.pairs = config.head_width // 2
        steps = self.pairs - code - 1
        self.rope_rates = 2 * math.pi / DAY / PERIOD_RANGE ** ((np.arange(steps + 1) - round(0.6 * steps)) / steps)
        """Radians a second, in a geometric series that includes one turn a day."""

    def forward(self, events: Ints, recent: Ints, gap: Ints) -> Tensor:
        """[events, 2, width] from rows of `Event` fields.

        `recent` [events, 3] has the indices of each event and the two before it; `gap` is the pause before it.
        """
        device = self.codes.device
        apps = self.codes[upload(recent, device)].view(len(events), 1, -1).expand(-1, 2, -1)
        return torch.cat([apps, self.fuse(upload(_features(events, recent, gap), device))], -1)

    def rotations(self, time: Ints) -> Floats:
        """[..., head width / 2, cos and sin], which leave a head's two codes as they are.

        The angles are float64, because float32 resolves Unix time only to two minutes.
        """
        angle = time[..., None] * self.rope_rates
        result = np.zeros((*time.shape, self.pairs, 2), np.float32)
        result[..., 0] = 1
        turning = result[..., -len(self.rope_rates) :, :]
        turning[..., 0], turning[..., 1] = np.cos(angle), np.sin(angle)
        return result


def upload(values: Tensor | Ints | Floats, device: torch.device) -> Tensor:
    """Send to the device without waiting for its queue."""
    return torch.as_tensor(values).to(device, non_blocking=True)


def timestamps(events: Ints) -> Ints:
    """[events, 2] when each opens and closes: its first and last record."""
    return events[:, 1:3]


def _features(events: Ints, recent: Ints, gap: Ints) -> Floats:
    """[events, 2, features]"""
    _, first, _, local, _, depth = events.T[..., None]
    dwell = timestamps(events) - first  # 0 at an open, which cannot know how long the event will last
    lengths = np.empty((len(events), 2, 3, 1))
    lengths[..., 0, 0], lengths[..., 1, 0], lengths[..., 2, 0] = dwell, gap[:, None], depth
    angles = np.empty((len(events), 2, WAVES), np.float32)
    angles[..., 0] = (local + dwell) % DAY * (2 * math.pi / DAY)
    angles[..., 1:] = (np.log1p(np.maximum(lengths, 0)) * LENGTH_RATES).reshape(len(events), 2, -1)
    flags = np.zeros((len(events), 2, FLAGS), np.float32)
    flags[:, 1, 0] = 1  # a close
    flags[..., 1:3] = recent[:, None, :1] == recent[:, None, 1:]  # the same app as one, or two, events ago
    flags[..., 3] = (local // DAY + 3) % 7 > 4  # Saturday or Sunday
    return np.concatenate([np.sin(angles), np.cos(angles), flags], -1)
