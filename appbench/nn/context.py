"""When and where an event happened, in the forms that app-usage models read."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from datamodules.batches import Events
from datamodules.query import Query
from datamodules.schema import Schema

HALF_HOURS = 48
"""The number of half hours in a day."""
WAITS = 1, 60, 240, 1800
"""The seconds at which one kind of wait ends and the next begins."""


def half_hour(events: Events | Query) -> Tensor:
    """The half hour of the local day, from 0 to 47."""
    return events.local // 1800 % HALF_HOURS


def kinds_of_wait(events: Events) -> Tensor:
    """For each event, the kind of wait from its last record to the query that follows: 0 for none, up to 4."""
    wait = events.queries.time - events.last
    return torch.stack([wait >= edge for edge in WAITS]).sum(0)


class PoiMix(nn.Module):
    """Place ids [...] -> [..., kinds]: each kind's share of the points of interest. Zero for unknown and padding."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.kinds = schema.poi.shape[1]
        self.shares = nn.Buffer(F.pad(F.normalize(schema.poi, p=1), (0, 0, 0, 2)), persistent=False)

    def forward(self, place: Tensor) -> Tensor:
        return self.shares[place]
