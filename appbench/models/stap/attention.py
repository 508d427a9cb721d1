"""Causal attention, for batches, streams and the export alike."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from appbench.models.stap.tokens import upload
from appbench.nn.dropout import is_plain_cpu

QUERY_BLOCK = 128
KEPT_LENGTHS = range(256, 4097)  # tokens. Shorter windows gain nothing, and longer ones would keep too much.


def attend(query: Tensor, key: Tensor, value: Tensor, at: Tensor | None = None) -> Tensor:
    """What each query reads from the keys up to its own position. All are [1, heads, tokens, head width].

    `at` has the position of each query among the keys. Without it, every token has a query.
    """
    visible = None if at is None else torch.arange(key.shape[2], device=key.device) <= at[:, None]
    # The backward passes of the GPU's fused kernels add up in an order that differs from run to run.
    trains_on_gpu = query.requires_grad and not query.is_cpu
    with sdpa_kernel(SDPBackend.MATH) if trains_on_gpu else nullcontext():
        return F.scaled_dot_product_attention(query, key, value, visible, is_causal=at is None)


def attend_in_window(query: Tensor, key: Tensor, value: Tensor, at: Tensor | None = None) -> Tensor:
    """`attend` for many queries, whose rising positions `at` are on the host.

    A mask saves no work, so each block of queries is cut off from the keys after it.
    """
    length = key.shape[2]
    if query.requires_grad and is_plain_cpu(query) and length in KEPT_LENGTHS:
        positions = torch.arange(length) if at is None else at
        return _KeptAttention.apply(query[0] * query.shape[3] ** -0.5, key[0], value[0], positions)[None]
    if at is None:
        return attend(query, key, value)
    reads = []
    for block, positions in zip(query.split(QUERY_BLOCK, 2), at.split(QUERY_BLOCK), strict=True):
        end = int(positions[-1]) + 1
        reads.append(attend(block, key[:, :, :end], value[:, :, :end], upload(positions, key.device)))
    return torch.cat(reads, 2)


class _KeptAttention(torch.autograd.Function):
    """Training on a CPU: it keeps the attention weights, which torch's kernel works out again for the gradients."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, at: Tensor) -> Tensor:
        query, key, value = query.contiguous(), key.contiguous(), value.contiguous()  # [heads, tokens, head width]
        weights, reads = [], []
        for block, positions in zip(query.split(QUERY_BLOCK, 1), at.split(QUERY_BLOCK), strict=True):
            start, end = int(positions[0]), int(positions[-1]) + 1
            logits = block @ key[:, :end].mT
            logits[..., start:] += torch.where(torch.arange(start, end) > positions[:, None], -torch.inf, 0.0)
            weights.append(logits.softmax(2))
            reads.append(weights[-1] @ value[:, :end])
        read = torch.cat(reads, 1)
        ctx.save_for_backward(query, key, value, read, *weights)
        return read

    @staticmethod
    def backward(ctx: Any, d_read: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        query, key, value, read, *weights = ctx.saved_tensors
        d_query, d_key, d_value = [], torch.zeros_like(key), torch.zeros_like(value)
        rows = query, d_read.contiguous(), (d_read * read).sum(2, keepdim=True)
        for shares, block, d_block, mean in zip(weights, *(each.split(QUERY_BLOCK, 1) for each in rows), strict=True):
            end = shares.shape[2]
            d_value[:, :end].baddbmm_(shares.mT, d_block)
            d_logits = (d_block @ value[:, :end].mT).sub_(mean).mul_(shares)
            d_key[:, :end].baddbmm_(d_logits.mT, block)
            d_query.append(d_logits @ key[:, :end])
        return torch.cat(d_query, 1), d_key, d_value, None
