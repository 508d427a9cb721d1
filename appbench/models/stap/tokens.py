"""Events as tokens: an open and a close for each, and the rotations that carry their timestamps."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import Events
from appbench.models.stap.settings import Settings

APP, PREVIOUS, EARLIER, GUESS = range(4)
"""A token starts with a slot for the code of each of the last three apps, and one for the next. Time features follow."""
DAY = 86_400
PERIOD_RANGE = 30_000  # of RoPE's longest period to its shortest: from minutes to months
LENGTH_RATES = (0.4, 0.8, 1.6)  # of the waves that code the logarithm of a length


class Tokens(nn.Module):
    def __init__(self, config: Settings) -> None:
        super().__init__()
        code = config.code_width
        codes = torch.eye(config.indices, code)
        if config.indices > code:
            codes = F.normalize(nn.init.orthogonal_(codes))
        self.codes = nn.Buffer(F.pad(codes, (0, 0, 0, 1)))  # index -1 is "no app"
        self.length_rates = nn.Buffer(torch.tensor(LENGTH_RATES), persistent=False)
        self.rope_rates = nn.Buffer(F.pad(_rope_rates(config.head_width - 2 * code), (code, 0)), persistent=False)
        self.fuse = nn.Linear(2 * (1 + 3 * len(LENGTH_RATES)) + 4, config.width - GUESS * code)
        with torch.no_grad():
            self.fuse.weight.mul_(0.5)[:code] = 0
            self.fuse.bias.zero_()

    def forward(self, events: Events, recent: Tensor, gap: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens [2 events, width] and their rotations [2 events, head width / 2].

        `recent` [events, 3] has the indices of each event and the two before it; `gap` is the pause before it.
        """
        time = torch.stack([events.first, events.last], 1)  # [events, 2]
        dwell = time - events.first[:, None]  # 0 at an open, which cannot know how long the event will last
        lengths = _side_by_side(dwell, gap[:, None], events.depth[:, None]).clamp(min=0).log1p()
        time_of_day = (events.local[:, None] + dwell) % DAY * (2 * math.pi / DAY)
        angles = torch.cat([time_of_day[..., None], (lengths[..., None] * self.length_rates).flatten(2)], -1)
        closes = torch.arange(2, device=time.device) == 1
        repeats = recent[:, :1, None] == recent[:, 1:, None]
        flags = _side_by_side(closes, *repeats.unbind(1), events.weekday[:, None] > 4)
        features = self.fuse(torch.cat([angles.sin(), angles.cos(), flags], -1))
        apps = self.codes[recent].flatten(1)[:, None].expand(-1, 2, -1)
        return torch.cat([apps, features], -1).flatten(0, 1), self.rotations(time.flatten())

    def rotations(self, time: Tensor) -> Tensor:
        """Unit complex numbers. The angles are float64, because float32 resolves Unix time only to two minutes."""
        angle = time[:, None] * self.rope_rates
        return torch.complex(angle.cos().float(), angle.sin().float())


def _rope_rates(width: int) -> Tensor:
    """Radians a second, in a geometric series that includes one turn a day."""
    steps = width // 2 - 1
    powers = (torch.arange(steps + 1, dtype=torch.float64) - round(0.6 * steps)) / steps
    return 2 * math.pi / (DAY * PERIOD_RANGE**powers)


def _side_by_side(*columns: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(*columns), -1)
