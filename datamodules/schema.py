"""The sizes and static side data that a model is built from."""

from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from datamodules.event_log import EventLog


@dataclass(frozen=True, eq=False)
class Schema:
    """Real ids count from 0. After the n real ones, n means unknown and n + 1 means padding."""

    n_apps: int
    n_users: int
    n_places: int = 0
    n_categories: int = 0
    app_category: Tensor = field(default_factory=lambda: torch.zeros(0, dtype=torch.long))
    """[n_apps + 2] the category of each app id, unknown and padding included."""
    poi: Tensor = field(default_factory=lambda: torch.zeros(0, 0))
    """[n_places, kinds] counts of points of interest; no kinds if the data has none."""

    @classmethod
    def of(cls, log: EventLog) -> Self:
        n = len(log.categories)
        app_category = torch.tensor([*log.app_category.tolist(), n, n + 1])
        return cls(len(log.apps), len(log.users), len(log.places), n, app_category, torch.tensor(log.poi))

    @property
    def has_place(self) -> bool:
        return self.n_places > 0

    @property
    def has_poi(self) -> bool:
        return self.poi.numel() > 0

    @property
    def has_categories(self) -> bool:
        return self.n_categories > 0
