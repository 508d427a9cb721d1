from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import (
    Count,
    Events,
    Labels,
    NextAppModule,
    Part,
    Query,
    Schema,
    Share,
    Windows,
    between,
    choice,
    cross_entropy,
)
from appbench.nn import AppEmbedding, Dropout, IdEmbedding, QueryConfig, TopCounts

BINS = 8  # of three hours each
STRANGERS = 0.05  # the share of training targets shown with neither user nor usage, as a new user's are


class NeuSA(NextAppModule):
    """An LSTM over the latest apps, joined with the user, the time of day and what the user opens at that time.

    After Aliannejadi et al., "Context-aware Target Apps Selection and Recommendation for Enhancing Personal Mobile
    Assistants" (ACM TOIS 2021). Its architecture and sizes could not be confirmed. The usage feature is each app's
    share of the user's training targets in the query's part of the day. Each training step leaves its own targets out
    of those counts. A user who was not in training has no such feature.

    It reads the window's apps, the query's part of the day, the user, and their usage in training.
    """

    class Config(QueryConfig):
        window: Count = choice(9, [4, 9, 16, 32])
        width: Count = choice(64, [32, 64, 128])
        hidden: Count = choice(128, [64, 128, 256])
        dropout: Share = between(0.2, 0.0, 0.5)
        usual_apps: Count = 32
        """How many apps' shares are kept for each user and part of the day."""
        lr: PositiveFloat = between(5e-3, 2e-4, 1e-2, log=True)

    config: Config
    reads_user = True
    adaptation = True
    cost = 0.65
    version = 2

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        width, hidden = config.width, config.hidden
        self.apps, self.lstm = AppEmbedding(schema, width, std=1), nn.LSTM(width, width, batch_first=True)
        self.users, self.bins = IdEmbedding(schema.n_users, width), nn.Embedding(BINS, width)
        self.usage = TopCounts((schema.n_users + 1) * BINS, config.usual_apps)
        self.head = nn.Sequential(
            *(nn.Linear(4 * width, hidden), nn.ReLU(), Dropout(config.dropout)),
            *(nn.Linear(hidden, hidden), nn.ReLU(), Dropout(config.dropout)),
            nn.Linear(hidden, schema.n_apps),
        )

    @classmethod
    def upgrade(cls, version: int, settings: dict[str, Any], state: dict[str, Any]) -> tuple[Any, Any]:
        """Version 1 had no query."""
        return settings | {"query": False}, state

    def fit(self, train: Part) -> None:
        labels = train.labels(train.targets)
        row = labels.user * BINS + _bin(train.events[train.targets])
        self.usage.fit(train.targets, row[:, None], labels.app[:, None])

    def rank(self, batch: Windows, user: Tensor, counts: Tensor) -> Tensor:
        length, window = batch.mask.sum(1, keepdim=True), self.config.window
        padding_last = (torch.arange(window, device=length.device) + window - length) % window
        states = self.lstm(self.apps(batch.app.gather(1, padding_last)))[0]  # [B, T, width]
        sequence = states.take_along_dim(length[..., None] - 1, 1)[:, 0]

        part = _bin(self.config.moment(batch))
        row = user * BINS + part
        shares = F.normalize(counts[row], p=1)  # [B, usual apps]
        usage = F.embedding_bag(self.usage.columns[row], self.apps.weight, per_sample_weights=shares, mode="sum")
        return self.head(torch.cat([sequence, self.users(user), self.bins(part), usage], 1))

    def forward(self, batch: Windows) -> Tensor:
        return self.rank(batch, batch.user, self.usage.counts)

    def loss(self, batch: Windows, labels: Labels) -> Tensor:
        user = batch.user.where(torch.rand(len(batch), device=self.device) >= STRANGERS, self.schema.n_users)
        return cross_entropy(self.rank(batch, user, self.usage.without(labels.index)), labels.app)


def _bin(moment: Events | Query) -> Tensor:
    return moment.hour * BINS // 24
