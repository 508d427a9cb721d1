"""Embedding tables that follow the schema's rule for unknown and padding ids."""

import math

import torch
from torch import Tensor, nn

from datamodules.schema import Schema


class IdEmbedding(nn.Embedding):
    """A row for each of `count` ids, then one for unknown and one for padding. Those two start at zero."""

    def __init__(self, count: int, width: int, std: float | None = None) -> None:
        super().__init__(count + 2, width, padding_idx=count + 1)
        self.count = count
        with torch.no_grad():
            self.weight.mul_(width**-0.5 if std is None else std)[count:] = 0


class AppEmbedding(IdEmbedding):
    def __init__(self, schema: Schema, width: int, std: float | None = None) -> None:
        super().__init__(schema.n_apps, width, std)

    def scores(self, query: Tensor) -> Tensor:
        """[..., width] -> [..., apps]: the dot product with each app of the catalogue."""
        return query @ self.weight[: self.count].T


class UserEmbedding(IdEmbedding):
    """In training it hides a share of users behind the unknown id, so that the row for new users is trained too."""

    def __init__(self, schema: Schema, width: int, std: float | None = None, hide: float = 0.05) -> None:
        super().__init__(schema.n_users, width, std)
        self.hide = hide

    def forward(self, user: Tensor) -> Tensor:
        if self.training:
            user = user.masked_fill(torch.rand(user.shape, device=user.device) < self.hide, self.count)
        return super().forward(user)


def sinusoids(position: Tensor, width: int) -> Tensor:
    """[...] -> [..., width]: the Transformer's fixed code for positions."""
    rate = torch.exp(torch.arange(0, width, 2, device=position.device) * (-math.log(10_000) / width))
    angle = position[..., None] * rate
    return torch.stack([angle.sin(), angle.cos()], -1).flatten(-2)[..., :width]
