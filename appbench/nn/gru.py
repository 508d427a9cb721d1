"""A GRU for few, long sequences: on a CPU, torch's own spends most of a training step on bookkeeping."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from appbench.nn.dropout import is_plain_cpu


class GRU(nn.GRU):
    """One layer of `torch.nn.GRU`, with the same weights and results."""

    def __init__(self, inputs: int, width: int, bias: bool = True) -> None:
        super().__init__(inputs, width, bias=bias, batch_first=True)

    def states(self, x: Tensor, mask: Tensor | None = None, start: Tensor | None = None) -> Tensor:
        """[B, T, inputs] -> [B, T, width], from the state `start` [B, width], or else from zeros.

        `mask` [B, T] is false on padding, which comes last. With it, scoring on a CPU leaves the padding out.
        """
        if start is not None:
            return self(x, start[None])[0]
        if not is_plain_cpu(x):
            return self(x)[0]
        if not self.training:
            if mask is None or len(x) == 1:
                return self(x)[0]
            packed = pack_padded_sequence(x, mask.sum(1), batch_first=True, enforce_sorted=False)
            return pad_packed_sequence(self(packed)[0], batch_first=True, total_length=x.shape[1])[0]
        weights = dict(self.named_parameters())
        inputs = F.linear(x.transpose(0, 1).contiguous(), weights["weight_ih_l0"], weights.get("bias_ih_l0"))
        bias = weights.get("bias_hh_l0", x.new_zeros(3 * self.hidden_size))
        return _Recurrence.apply(inputs, weights["weight_hh_l0"], bias).transpose(0, 1)


class _Recurrence(torch.autograd.Function):
    """Projected inputs [T, B, 3 * width] -> states [T, B, width]. Only what must wait for a step is in the loops."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        steps, count, width = *inputs.shape[:2], weight.shape[1]
        gates, new = inputs + bias, inputs[..., 2 * width :].clone()
        gates[..., 2 * width :] = bias[2 * width :]
        states, transposed = inputs.new_zeros(steps + 1, count, width), weight.T.contiguous()
        state = states[0]
        for sums, both, reset, keep, recalled, candidate, following in zip(
            gates, gates[..., : 2 * width], *gates.chunk(3, -1), new, states[1:], strict=True
        ):
            sums.addmm_(state, transposed)
            both.sigmoid_()
            state = torch.lerp(candidate.addcmul_(reset, recalled).tanh_(), state, keep, out=following)
        ctx.save_for_backward(weight, gates, new, states)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        weight, gates, new, states = ctx.saved_tensors
        (reset, keep, recalled), before = gates.chunk(3, -1), states[:-1]
        # How a state changes with its candidate's sum, and with each of the three sums that hold the state before it
        sums = gates.new_empty(*new.shape[:2], 3, new.shape[2])  # [T, B, 3, width]
        (by_reset, by_keep, by_recalled), by_new = sums.unbind(2), 1 - keep
        torch.sub(before, new, out=by_keep).mul_(keep).mul_(by_new)
        torch.mul(by_new.addcmul_(by_new * new, new, value=-1), reset, out=by_recalled)
        torch.mul(by_recalled, recalled, out=by_reset).addcmul_(by_reset, reset, value=-1)
        total = gradient.clone(memory_format=torch.contiguous_format)  # [T, B, width]
        flat = sums.flatten(2)
        steps = zip(sums[1:], flat[1:], keep[1:], total[1:], total[1:, :, None], total[:-1], strict=True)
        for own, own_flat, kept, later, spread, earlier in reversed(list(steps)):
            own.mul_(spread)
            earlier.addcmul_(later, kept).addmm_(own_flat, weight)
        sums[0] *= total[0, :, None]
        of_weight, of_bias = flat.flatten(0, 1).T @ before.flatten(0, 1), flat.sum((0, 1))
        torch.mul(by_new, total, out=by_recalled)
        return flat, of_weight, of_bias
