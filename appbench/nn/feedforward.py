"""The Transformer's two-layer feed-forward block."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from appbench.nn.dropout import Dropout, is_plain_cpu

Activation = Callable[[Tensor], Tensor]


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, dropout: float, activation: Activation = F.relu, bias: bool = True):
        super().__init__()
        self.expand, self.contract = nn.Linear(width, hidden, bias), nn.Linear(hidden, width, bias)
        self.activation, self.dropout = activation, Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        expand, contract, dropout = self.expand, self.contract, self.dropout
        if not (dropout.active and is_plain_cpu(x) and self.activation is F.relu and expand.bias is not None):
            return contract(dropout(self.activation(expand(x))))
        rows = x.reshape(-1, x.shape[-1])
        dropped = dropout.dropped((expand.out_features, len(rows)))
        out = _MaskedReLUBlock.apply(rows, expand.weight, expand.bias, contract.weight, dropped)  # type: ignore[no-untyped-call]
        return contract.bias.add(out, alpha=dropout.scale).view(x.shape)


class _MaskedReLUBlock(torch.autograd.Function):
    """`(relu(x @ expand.T + bias) * ~dropped.T) @ contract.T`, with the fewest passes over the wide layer.

    The first product also adds the bias, as a column of weights, and sinks the dropped units far below 0. The ReLU
    then applies the mask at no cost, and so does its gradient. The layer is held as [units, rows], so that in every
    product a thread gets the same units, and finds them in its own cache.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, expand: Tensor, bias: Tensor, contract: Tensor, dropped: Tensor) -> Tensor:
        x, affine = F.pad(x, (0, 1), value=1), torch.cat([expand, bias[:, None]], 1)
        hidden = dropped.to(x.dtype).addmm_(affine, x.T, beta=torch.finfo(x.dtype).min).relu_()
        ctx.save_for_backward(x, expand, contract, hidden)
        return hidden.T @ contract.T

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        x, expand, contract, hidden = ctx.saved_tensors
        d_contract, d_hidden = (hidden @ d_out).T.contiguous(), contract.T @ d_out.T
        torch.ops.aten.threshold_backward.grad_input(d_hidden, hidden, 0, grad_input=d_hidden)
        d_affine = d_hidden @ x
        return d_hidden.T @ expand, d_affine[:, :-1].contiguous(), d_affine[:, -1].contiguous(), d_contract, None
