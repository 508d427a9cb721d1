"""Post-norm Transformer layers for short sequences. Each can compute its last position alone."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.nn.dropout import Dropout, is_plain_cpu
from appbench.nn.feedforward import Activation, FeedForward
from datamodules.errors import UserError

TINY = 5  # tokens, up to which torch multiplies a head's matrices on a CPU by a slow loop of its own


def check_heads(width: int, heads: int) -> None:
    if heads < 1 or width % heads:
        raise UserError(f"A width of {width} cannot be split among {heads} heads. Make it a multiple of heads.")


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** -0.5
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.out, self.dropout = nn.Linear(width, width), Dropout(dropout)

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor | None = None) -> Tensor:
        """`x` [B, Q, d] attends to `memory` [B, K, d], where `mask` [B or 1, Q or 1, K] is true."""
        if self.training and x.shape[1] > 1 and max(x.shape[1], memory.shape[1]) <= TINY and is_plain_cpu(x):
            return self._attend_tiny(x, memory, mask)
        query = self.query(x).unflatten(-1, (self.heads, -1))  # [B, Q, heads, e]
        if x.shape[1] == 1:
            return self.out(self._attend_once(query[:, 0], memory, mask).flatten(1)[:, None])
        key, value = (F.linear(memory, *each).unflatten(-1, (self.heads, -1)) for each in self._key_and_value())
        query, key, value = (part.transpose(1, 2) for part in (query, key, value))
        return self.out((self._weights(query @ key.contiguous().mT, mask) @ value).transpose(1, 2).flatten(2))

    def _key_and_value(self) -> Iterator[tuple[Tensor, Tensor]]:
        return zip(self.key_value.weight.chunk(2), self.key_value.bias.chunk(2), strict=True)

    def _attend_tiny(self, x: Tensor, memory: Tensor, mask: Tensor | None) -> Tensor:
        """The same by broadcasting, with the batch as the last axis, so that every loop runs along it."""

        def project(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
            return torch.addmm(bias[:, None], weight, rows.T).view(self.heads, len(weight) // self.heads, -1, len(x))

        asking, asked = x.transpose(0, 1).flatten(0, 1), memory.transpose(0, 1).flatten(0, 1)
        query = project(asking, self.query.weight, self.query.bias)[:, :, None]  # [heads, e, 1, Q, B]
        key, value = (project(asked, *each)[:, :, :, None] for each in self._key_and_value())  # [heads, e, K, 1, B]
        logits = (query * key).sum(1, keepdim=True) * self.scale  # [heads, 1, K, Q, B]
        if mask is not None:
            logits = logits + torch.where(mask, 0.0, -1e9).permute(2, 1, 0).contiguous()
        mixed = (self.dropout(logits.softmax(2)) * value).sum(2)  # [heads, e, Q, B]
        return self.out(mixed.view(x.shape[2], -1).T).unflatten(0, (-1, len(x))).transpose(0, 1)

    def _attend_once(self, query: Tensor, memory: Tensor, mask: Tensor | None) -> Tensor:
        """[B, heads, e] -> [B, heads, e]. It projects the one query and its result, not every key and value."""
        to_key, to_value = self.key_value.weight.view(2, self.heads, -1, memory.shape[-1])  # [heads, e, d]
        value_bias = self.key_value.bias.view(2, self.heads, -1)[1]  # the key's bias shifts all logits alike
        probe = (query.transpose(0, 1) @ to_key).transpose(0, 1)  # [B, heads, d]
        weights = self._weights((probe @ memory.mT)[:, :, None], mask)[:, :, 0]  # [B, heads, K]
        mixed = ((weights @ memory).transpose(0, 1) @ to_value.mT).transpose(0, 1)
        return mixed + weights.sum(-1, keepdim=True) * value_bias  # after dropout the weights do not sum to 1

    def _weights(self, products: Tensor, mask: Tensor | None) -> Tensor:
        logits = products * self.scale
        if mask is not None:
            logits = logits + torch.where(mask, 0.0, -1e9)[:, None]
        return self.dropout(logits.softmax(-1))


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, dropout: float, activation: Activation = F.relu) -> None:
        super().__init__()
        self.attention = Attention(width, heads, dropout)
        self.feed_forward = FeedForward(width, hidden, dropout, activation)
        self.attention_norm, self.final_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor | None = None, last_only: bool = False) -> Tensor:
        """[B, T, d] -> [B, T, d], or [B, 1, d] with `last_only`."""
        return self.finish(self.attend(x, mask, last_only))

    def attend(self, x: Tensor, mask: Tensor | None, last_only: bool) -> Tensor:
        query = x[:, -1:] if last_only else x
        mask = mask[:, -1:] if last_only and mask is not None else mask
        return self.attention_norm(query + self.dropout(self.attention(query, x, mask)))

    def finish(self, x: Tensor) -> Tensor:
        return self.final_norm(x + self.dropout(self.feed_forward(x)))


class DecoderLayer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, dropout: float, activation: Activation = F.relu) -> None:
        super().__init__()
        self.own = EncoderLayer(width, heads, hidden, dropout, activation)
        self.cross, self.cross_norm = Attention(width, heads, dropout), nn.LayerNorm(width)

    def forward(
        self,
        x: Tensor,
        memory: Tensor,
        mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        last_only: bool = False,
    ) -> Tensor:
        x = self.own.attend(x, mask, last_only)
        return self.own.finish(self.cross_norm(x + self.own.dropout(self.cross(x, memory, memory_mask))))
