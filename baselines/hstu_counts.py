import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import Schema, Sequences
from appbench.nn import WAITS, kinds_of_wait
from baselines.hstu import HSTU, TEMPERATURE

HALF_LIVES = 2, 8, 32, 512  # in events


class HSTUCounts(HSTU):
    """Our variant of HSTU, whose scores also use the user's own counts.

    Each app's score gets its counts in the sequence, at four rates of decay, weighted by the network's state. Under
    `suggest`, the wait until the query also moves those weights, and the scores of the latest two apps. None of this is
    in HSTU's paper, whose method is `hstu`.
    """

    def __init__(self, schema: Schema, config: HSTU.Config) -> None:
        super().__init__(schema, config)
        self.counts = CountScores(config.width)

    def forward(self, batch: Sequences) -> Tensor:
        states = batch.at_targets(self.encode(batch))
        return self.decode(states) + self.counts(states, batch)


class CountScores(nn.Module):
    """States [targets, d] -> [targets, apps]: a weighted sum of the logarithms of each app's decayed counts."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.half_lives = nn.Buffer(torch.tensor(HALF_LIVES)[:, None], persistent=False)
        self.weights = nn.Linear(width, len(HALF_LIVES))
        self.after_wait = nn.Parameter(torch.zeros(len(WAITS), len(HALF_LIVES) + 2))  # no row for no wait

    def forward(self, states: Tensor, batch: Sequences) -> Tensor:
        # An app's counts are kept at its first position in the sequence, so their size is not the catalogue's.
        first_use = (batch.app[:, :, None] == batch.app[:, None]).int().argmax(-1)  # [B, T]
        distance = batch.distance[:, None]
        worth = torch.exp2(-distance.abs() / self.half_lives) * (distance >= 0)  # [targets, rates, T]
        counts = torch.zeros_like(worth).scatter_add(2, batch.for_targets(first_use)[:, None].expand_as(worth), worth)
        # At the scale of the other scores, or a small log would end before these were learned.
        by_wait = (
            F.embedding(batch.at_targets(kinds_of_wait(batch)), F.pad(self.after_wait, (0, 0, 1, 0))) / TEMPERATURE
        )
        rates, latest, previous = by_wait.split([len(HALF_LIVES), 1, 1], 1)
        scores = ((self.weights(states) + rates)[:, None] @ counts.log1p())[:, 0]  # [targets, T]
        return batch.sum_by_app(scores + latest * (batch.distance == 0) + previous * (batch.distance == 1))
