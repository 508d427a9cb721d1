"""Blocks that are set up to copy the codes of apps from the first step."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from appbench.models.stap.counter.settings import Settings
from appbench.models.stap.transformer import Affine, Layer

APP, PREVIOUS, EARLIER, GUESS = range(4)
"""A token starts with slots for the codes of the last three apps and of the next one. Time features follow."""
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
    def of_token(cls, config: Settings) -> Slots:
        return cls(config.width, [slot * config.code_width for slot in (APP, PREVIOUS, EARLIER, GUESS)])

    def times(self, count: int) -> Slots:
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
