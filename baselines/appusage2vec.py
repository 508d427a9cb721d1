from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import Count, Labels, NextAppModule, Schema, Windows, between, choice
from appbench.nn import WEIGHT_DECAYS, AppEmbedding, QueryConfig, UserEmbedding


class AppUsage2Vec(NextAppModule):
    """Attention over the latest apps, multiplied with a vector for the user.

    Zhao et al., "AppUsage2Vec" (ICDE 2019), at the sizes of its public versions. The hour and weekday have separate
    slots. They come from the query, so they are the target's, as in the paper, only under `suggest`. Ages run to the
    query, not to the latest app, and are log minutes, since a window can span days. The vector for unknown users is
    trained too. Every target weighs the same in the loss. The source gives a weight of 0.1 to targets that are already
    in the top 5 (`found_weight` = 0.1), which neglects the order that ACC@1 and MRR measure. The weight decay is ours.

    It reads the window's apps and their ages, the query's hour and weekday, and the user.
    """

    class Config(QueryConfig):
        window: Count = choice(4, [2, 4, 8, 16])
        width: Count = choice(64, [32, 64, 128])
        layers: Count = choice(2, [1, 2])
        found_weight: PositiveFloat = choice(1.0, [0.1, 1.0])
        """The weight in the loss of a target that is already in the top 5."""
        lr: PositiveFloat = between(5e-3, 2e-4, 1e-2, log=True)
        weight_decay: NonNegativeFloat = choice(1e-4, WEIGHT_DECAYS)

    config: Config
    reads_user = True
    cost = 0.1
    version = 2

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        width, window = config.width, config.window
        self.apps, self.users = AppEmbedding(schema, width, std=1), UserEmbedding(schema, width, std=1)
        self.attention = nn.Linear(window * (width + 1), window)
        nn.init.zeros_(self.attention.weight)  # it starts as the mean; random signs would scramble the apps
        nn.init.ones_(self.attention.bias)
        self.app_tower, self.user_tower = tower(width, config.layers), tower(width, config.layers)
        self.head = nn.Linear(width + 7 + 24, schema.n_apps)

    @classmethod
    def upgrade(cls, version: int, settings: dict[str, Any], state: dict[str, Any]) -> tuple[Any, Any]:
        """Version 1 had no query."""
        return settings | {"query": False}, state

    def forward(self, batch: Windows) -> Tensor:
        apps, age = self.apps(batch.app), (batch.age.clamp(min=0) / 60).log1p() * batch.mask
        weights = self.attention(torch.cat([apps, age[..., None]], 2).flatten(1)).tanh() * batch.mask  # [B, T], signed
        sequence = (F.normalize(weights, p=1)[..., None] * apps).sum(1)  # [B, width]
        joint, now = self.app_tower(sequence) * self.user_tower(self.users(batch.user)), self.config.moment(batch)
        return self.head(torch.cat([joint, F.one_hot(now.weekday, 7), F.one_hot(now.hour, 24)], 1))

    def loss(self, batch: Windows, labels: Labels) -> Tensor:
        scores = self(batch)
        found = (scores > scores.gather(1, labels.app[:, None])).sum(1) < 5
        weights = torch.where(found, self.config.found_weight, 1.0)
        return (weights * F.cross_entropy(scores, labels.app, reduction="none")).mean()


def tower(width: int, layers: int) -> nn.Module:
    """A stack of tanh layers."""
    return nn.Sequential(*(block for _ in range(layers) for block in (nn.Linear(width, width), nn.Tanh())))
