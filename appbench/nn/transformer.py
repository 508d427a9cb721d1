"""Post-norm Transformer layers for short sequences. Each can compute its last position alone."""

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
        query = self.query(x).unflatten(-1, (self.heads, -1))  # [B, Q, heads, e]
        if x.shape[1] == 1:
            return self.out(self._attend_once(query[:, 0], memory, mask).flatten(1)[:, None])
        projections = zip(self.key_value.weight.chunk(2), self.key_value.bias.chunk(2), strict=True)
        key, value = (F.linear(memory, *each).unflatten(-1, (self.heads, -1)) for each in projections)
        if self.training and max(x.shape[1], memory.shape[1]) <= TINY and is_plain_cpu(x):
            return self.out(self._attend_tiny(query, key, value, mask).view(x.shape))
        query, key, value = (part.transpose(1, 2) for part in (query, key, value))
        return self.out((self._weights(query @ key.contiguous().mT, mask) @ value).transpose(1, 2).flatten(2))

    def _attend_tiny(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        """[B, Q * heads, e]. One product of all heads with all heads, mostly wasted, beats one for each head."""
        products = (query.flatten(1, 2) @ key.flatten(1, 2).mT).view(*query.shape[:3], *key.shape[1:3])
        logits = products.diagonal(0, 2, 4).permute(2, 0, 1, 3).contiguous() * self.scale  # [K, B, Q, heads]
        if mask is not None:
            logits = logits + torch.where(mask, 0.0, -1e9).permute(2, 0, 1)[..., None]
        weights = self.dropout(logits.softmax(0)).permute(1, 2, 0, 3).diag_embed(0, 2, 4)  # as `products`
        return weights.flatten(3).flatten(1, 2) @ value.flatten(1, 2)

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
