"""Pre-norm blocks with RMSNorm, RoPE and SwiGLU, set up so that they can copy codes from the first step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.models.stap.settings import Settings
from appbench.models.stap.tokens import APP, EARLIER, GUESS, PREVIOUS

Affine = tuple[Tensor, Tensor]
"""A weight and a bias."""
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Queries, keys and values, each [1, heads, tokens, head width] -> what each query reads."""

HABITS = (
    ((APP, PREVIOUS, 0.9), (PREVIOUS, EARLIER, 0.9)),  # events that followed the last two apps
    ((APP, PREVIOUS, 0.2), (PREVIOUS, PREVIOUS, 0.2)),  # nearly any event
    ((APP, PREVIOUS, 1.0), (PREVIOUS, EARLIER, 0.4)),  # events that followed the current app
    ((APP, PREVIOUS, 0.5), (PREVIOUS, EARLIER, 0.7)),  # events that followed either of the two
)
"""What heads attend to at first. For each of a head's two slots: what is asked, what answers, and how firmly."""


class Slots(NamedTuple):
    """Where codes lie in a vector."""

    width: int
    starts: Sequence[int]

    @classmethod
    def of_token(cls, config: Settings) -> "Slots":
        return cls(config.width, [slot * config.code_width for slot in (APP, PREVIOUS, EARLIER, GUESS)])

    def times(self, count: int) -> "Slots":
        return Slots(count * self.width, [n * self.width + start for n in range(count) for start in self.starts])


class CodeLinear(nn.Module):
    """A linear layer whose weight is a dense matrix, plus a multiple of the identity for each pair of slots.

    Under a shuffle, whatever helps one index helps them all. `copy` learns that as one number, from every index at
    once. The dense entries that touch a slot get mostly noise for a gradient, so they move slowly.
    """

    SLOT_PACE = 0.01

    def __init__(self, source: Slots, target: Slots, code: int, scale: float) -> None:
        super().__init__()
        rows, columns = (torch.tensor(slots.starts)[:, None] + torch.arange(code) for slots in (target, source))
        in_slot = torch.zeros(target.width, source.width, dtype=torch.bool)
        in_slot[rows.flatten()] = in_slot[:, columns.flatten()] = True
        self.pace = nn.Buffer(torch.where(in_slot, self.SLOT_PACE, 1.0), persistent=False)
        self.diagonals = nn.Buffer(rows[:, None] * source.width + columns, persistent=False)
        std = scale * (3 * (source.width - columns.numel())) ** -0.5
        self.dense = nn.Parameter(torch.randn(in_slot.shape) * std * ~in_slot)
        self.copy = nn.Parameter(torch.zeros(len(rows), len(columns), 1))
        self.bias = nn.Parameter(torch.zeros(target.width))

    def forward(self) -> Affine:
        copies = self.copy.expand_as(self.diagonals).flatten()
        weight = (self.dense * self.pace).flatten().index_add(0, self.diagonals.flatten(), copies)
        return weight.view_as(self.dense), self.bias


class Layer(NamedTuple):
    """A block's arithmetic on its assembled weights, which the stream's engine takes in this order."""

    heads: int
    attention_gain: Tensor
    feed_gain: Tensor
    query: Affine
    key_value: Affine
    out: Affine
    expand: Affine
    contract: Affine

    def __call__(self, x: Tensor, rotations: Tensor, attend: Attend, rows: Tensor | slice) -> Tensor:
        """[tokens, width] -> [rows, width]. Every token gives a key and a value, but only `rows` go on."""
        normed = rms_norm(x, self.attention_gain)
        query = _split(F.linear(normed[rows], *self.query), self.heads)
        key, value = _split(F.linear(normed, *self.key_value), 2 * self.heads).chunk(2, 1)
        read = attend(_rotate(query, rotations[rows]), _rotate(key, rotations), value)
        x = x[rows] + F.linear(read.squeeze(0).transpose(0, 1).flatten(1), *self.out)
        gate, signal = F.linear(rms_norm(x, self.feed_gain), *self.expand).chunk(2, -1)
        return x + F.linear(F.silu(gate) * signal, *self.contract)


class Block(nn.Module):
    """The parameters of a `Layer`."""

    def __init__(self, config: Settings, depth: int) -> None:
        super().__init__()
        self.heads, code = config.heads, config.code_width
        token = Slots.of_token(config)
        hidden = Slots(config.hidden, range(0, config.hidden - code, code))  # as many as leave room for other things
        heads = Slots(config.head_width, [0, code]).times(config.heads)
        self.attention_gain, self.feed_gain = (nn.Parameter(torch.ones(config.width)) for _ in range(2))
        self.query, self.key_value = CodeLinear(token, heads, code, 0.3), CodeLinear(token, heads.times(2), code, 0.3)
        self.out = CodeLinear(heads, token, code, 0.03)
        self.expand, self.contract = CodeLinear(token, hidden.times(2), code, 1), CodeLinear(hidden, token, code, 0)
        with torch.no_grad():
            self._start_as_counters(code, depth)
            self._start_as_logarithm(code)

    def forward(self) -> Layer:
        linears = self.query, self.key_value, self.out, self.expand, self.contract
        return Layer(self.heads, self.attention_gain, self.feed_gain, *(linear() for linear in linears))

    def _start_as_counters(self, code: int, depth: int) -> None:
        """Each head favours recent events that suit its habit, and adds their apps to the guess."""
        key, value = self.key_value.copy.chunk(2)
        for head in range(self.heads):
            habit = HABITS[(depth * self.heads + head) % len(HABITS)]
            for slot, (asked, answering, strength) in enumerate(habit, 2 * head):
                self.query.copy[slot, asked] = key[slot, answering] = strength
        for bias in (self.query.bias, self.key_value.bias.chunk(2)[0]):
            bias.view(self.heads, -1)[:, 2 * code :: 2] = 1.7  # equal vectors agree best before RoPE turns them apart
        value[::2, APP] = value[1::2, PREVIOUS] = 1
        self.out.copy[GUESS, ::2] = 0.1

    def _start_as_logarithm(self, code: int) -> None:
        """Attention gives shares but logits are logarithms, so SwiGLU's first slot starts as a concave function."""
        gate, signal = self.expand.copy.normal_(0, 0.3).chunk(2)
        gate[0] = signal[0] = 0
        gate[0, GUESS] = -3
        self.expand.bias.view(2, -1)[:, :code] = 1
        self.contract.copy[GUESS, 0] = -0.1


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return F.rms_norm(x, gain.shape, gain)


def _split(x: Tensor, heads: int) -> Tensor:
    """[tokens, heads * head width] -> [1, heads, tokens, head width]"""
    return x.view(1, len(x), heads, -1).transpose(1, 2)


def _rotate(x: Tensor, rotations: Tensor) -> Tensor:
    return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * rotations).flatten(-2)
