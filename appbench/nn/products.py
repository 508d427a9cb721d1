"""Products of many tiny matrices. On a CPU, `torch.bmm` takes them one by one, and so uses no vector instructions."""

from typing import Any

import torch
from torch import Tensor


def batch_last_matmul(left: Tensor, right: Tensor) -> Tensor:
    """[..., M, K, B] and [..., K, N, B] -> [..., M, N, B]: a matrix product for each of B samples."""
    return _Product.apply(left, right)


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    terms = zip(left.unsqueeze(-2).unbind(-3), right.unsqueeze(-4).unbind(-3), strict=True)
    total = torch.mul(*next(terms), out=left.new_empty(*left.shape[:-2], *right.shape[-2:]))
    for column, row in terms:
        total.addcmul_(column, row)
    return total


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return _multiply(left, right)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        (left, right), gradient = ctx.saved_tensors, gradient.contiguous()
        return _multiply(gradient, right.transpose(-3, -2)), _multiply(left.transpose(-3, -2), gradient)
