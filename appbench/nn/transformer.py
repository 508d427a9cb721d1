"""Post-norm Transformer layers for short sequences. Each can compute its last position alone."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.nn.dropout import Dropout, is_plain_cpu
from appbench.nn.feedforward import Activation, FeedForward
from appbench.nn.products import batch_last_matmul
from datamodules.errors import UserError

VECTOR = 8  # floats that a CPU takes at once. A softmax over fewer is faster along the first axis.
# A batch-last layout pays with few pairs of a query and a key, in a batch that is several times their number.
FEW_PAIRS, SAMPLES_PER_PAIR = 64, 5


def check_heads(width: int, heads: int) -> None:
    """Raise a `UserError` unless the width is a multiple of the number of heads."""
    if heads < 1 or width % heads:
        raise UserError(f"A width of {width} cannot be split among {heads} heads. Make it a multiple of heads.")


def _suits_batch_last(samples: int, queries: int, keys: int) -> bool:
    pairs = queries * keys
    return queries > 1 and pairs <= FEW_PAIRS and samples >= SAMPLES_PER_PAIR * pairs


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.scale, self.dropout = heads, (width // heads) ** -0.5, Dropout(dropout)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor | None = None) -> Tensor:
        """`x` [B, Q, d] attends to `memory` [B, K, d], where `mask` [B or 1, Q or 1, K] is true."""
        bias = None if mask is None else torch.where(mask, 0.0, -1e9)  # a row may see nothing
        queries, keys = x.shape[1], memory.shape[1]
        if self.training and is_plain_cpu(x) and _suits_batch_last(len(x), queries, keys):
            return self._across_batch(x, memory, bias)
        query = self.query(x)
        bias = None if bias is None else bias.to(query.dtype)
        if self.training and queries == 1 and keys > self.heads:
            return self.out(self._read_once(query[:, 0], memory, bias))[:, None]
        parts = query, *self.key_value(memory).chunk(2, -1)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)  # [B, heads, T, e]
        bias = None if bias is None else bias[:, None]
        if self.dropout.active and is_plain_cpu(x):  # where torch has no fused kernel, and draws its masks slowly
            mixed = self._shares(query @ key.mT, bias) @ value
        else:
            mixed = F.scaled_dot_product_attention(query, key, value, bias, self.dropout.p if self.training else 0)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def _across_batch(self, x: Tensor, memory: Tensor, bias: Tensor | None) -> Tensor:
        """For a few tokens. The batch is then the only long axis, so it goes last."""
        asking = x.transpose(0, 1).contiguous()
        answering = asking if memory is x else memory.transpose(0, 1).contiguous()
        to_key, to_value = zip(self.key_value.weight.chunk(2), self.key_value.bias.chunk(2), strict=True)
        query = self._project(asking, self.query.weight * self.scale, self.query.bias * self.scale)
        key, value = self._project(answering, *to_key), self._project(answering, *to_value)
        logits = batch_last_matmul(key.transpose(1, 2), query)  # [heads, K, Q, B]
        shares = (logits if bias is None else logits + bias.permute(2, 1, 0).contiguous()).softmax(1)
        if self.dropout.active:
            factors = self.dropout.factors((len(x), self.heads, x.shape[1], memory.shape[1]), x)
            shares = shares * factors.permute(1, 3, 2, 0)
        read = batch_last_matmul(value, shares).view(x.shape[2], -1)  # [d, Q * B]
        return self.out(read.T).view_as(asking).transpose(0, 1).contiguous()

    def _project(self, tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """[T, B, d] -> [heads, e, T, B]"""
        return torch.addmm(bias[:, None], weight, tokens.flatten(0, 1).T).view(self.heads, -1, *tokens.shape[:2])

    def _read_once(self, query: Tensor, memory: Tensor, bias: Tensor | None) -> Tensor:
        """[B, d] -> [B, d]. A lone query needs no keys and values: their weights act on it, and on what it reads."""
        to_key, to_value = self.key_value.weight.unflatten(0, (2, self.heads, -1))  # [heads, e, d]
        value_bias = self.key_value.bias.view(2, self.heads, -1)[1]  # that of the keys cancels in the softmax
        asked = query.unflatten(-1, (self.heads, -1)).transpose(0, 1) @ to_key  # [heads, B, d]
        shares = self._shares(asked.transpose(0, 1) @ memory.mT, bias)  # [B, heads, K]
        read = (shares @ memory).transpose(0, 1) @ to_value.mT  # [heads, B, e]
        return (read.transpose(0, 1) + shares.sum(2, keepdim=True) * value_bias).flatten(1)

    def _shares(self, products: Tensor, bias: Tensor | None) -> Tensor:
        logits = products * self.scale
        logits = logits if bias is None else logits + bias
        if logits.shape[-1] < VECTOR and is_plain_cpu(logits):
            return self.dropout(logits.movedim(-1, 0).softmax(0).movedim(0, -1))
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
