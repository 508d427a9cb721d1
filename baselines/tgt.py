import math
from collections.abc import Iterable
from typing import Any, cast

import torch
from torch import Tensor, nn

from appbench import Count, NextAppModule, Schema, Share, Windows, between, choice
from appbench.nn import Dropout, EncoderLayer, QueryConfig, UserEmbedding, check_heads, is_plain_cpu, sinusoids

HOUR_WIDTH = 24
LONGEST_PAUSE = 6  # minutes between two events of a window, in the source's data


class TGT(NextAppModule):
    """A Transformer over Fourier features of each app's id and age, gated by the hour.

    Li et al., "Atten-Transformer", later "TGT" (arXiv 2502.16957), at the sizes of its official code for Tsinghua. It
    has no app embeddings and no position embeddings. Ages are whole minutes before the latest event. The source's
    windows never span a pause of more than 6 minutes, but ours can, so ages are capped at the largest that the source
    could see. The hour comes from the query. Under `suggest` it is the target's, as in the authors' first code.
    Otherwise it is the latest record's, as in their later code. The vector for unknown users is trained too.

    It reads the window's apps and their ages, the query's hour, and the user.
    """

    class Config(QueryConfig):
        window: Count = choice(8, [4, 8, 16])
        width: Count = choice(128, [64, 128])
        layers: Count = choice(2, [1, 2])
        heads: Count = 4
        hidden: Count = 2048
        dropout: Share = between(0.1, 0.0, 0.3)
        exact_ages: bool = False
        """Ages are fractional minutes before the query, with no cap."""

        def __post_init__(self) -> None:
            super().__post_init__()
            check_heads(self.width, self.heads)

    config: Config
    reads_user = True
    cost = 8.0
    version = 2

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        width, dropout = config.width, config.dropout
        self.phase = nn.Linear(2, (width + 1) // 2)
        nn.init.normal_(self.phase.weight)
        nn.init.normal_(self.phase.bias)
        self.layers = nn.ModuleList(
            EncoderLayer(width, config.heads, config.hidden, dropout) for _ in range(config.layers)
        )
        self.users, self.join = UserEmbedding(schema, width, std=1), nn.Linear(2 * width, width)
        self.hour_codes, self.gate = nn.Buffer(hour_codes()), nn.Linear(HOUR_WIDTH, width)
        self.dropout = Dropout(dropout)
        self.head = nn.Sequential(Dropout(dropout), nn.Linear(width, schema.n_apps))

    @classmethod
    def upgrade(cls, version: int, settings: dict[str, Any], state: dict[str, Any]) -> tuple[Any, Any]:
        """Version 1 had exact ages and no query, and coded hours as a Transformer codes positions."""
        settings = settings | {"exact_ages": True, "query": False}
        return settings, state | {"hour_codes": sinusoids(torch.arange(24), HOUR_WIDTH)}

    def ages(self, batch: Windows) -> Tensor:
        """[B, T] in minutes."""
        if self.config.exact_ages:
            return batch.age / 60
        minute = batch.first // 60
        return (minute[:, -1:] - minute).clamp(max=LONGEST_PAUSE * (self.config.window - 1)).float()

    def forward(self, batch: Windows) -> Tensor:
        phase = self.phase(torch.stack([batch.app.float(), self.ages(batch)], 2))
        x = torch.cat([phase.sin(), phase.cos()], 2)[..., : self.config.width]  # [B, T, width]
        skips_padding = self.training and is_plain_cpu(x)  # in the feed-forward block, which is most of the cost
        for layer in cast(Iterable[EncoderLayer], self.layers):
            x = layer.attend(x, batch.mask[:, None], last_only=False)
            x = x.index_put((batch.mask,), layer.finish(x[batch.mask])) if skips_padding else layer.finish(x)
        sequence = (x * batch.mask[..., None]).sum(1) / batch.mask.sum(1, keepdim=True)  # [B, width]
        joint = self.join(self.dropout(torch.cat([sequence, self.users(batch.user)], 1))).relu()
        return self.head(joint * self.gate(self.hour_codes[self.config.moment(batch).hour]).sigmoid())


def hour_codes() -> Tensor:
    """[24, HOUR_WIDTH] the sines and cosines of points around a circle, which turns once a day."""
    angles = torch.linspace(0, math.tau, HOUR_WIDTH // 2) - torch.arange(24)[:, None] * math.tau / 24
    return torch.cat([angles.sin(), angles.cos()], 1)
