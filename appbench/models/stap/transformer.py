"""The arithmetic of the Transformer: pre-norm layers with RMSNorm, RoPE and SwiGLU, over virtual indices."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.models.stap.tokens import Inputs, rotations, upload

Affine = tuple[Tensor, Tensor]
"""A weight and a bias."""
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Queries, keys and values, each [1, heads, tokens, head width] -> what each query reads."""
AttendInLayer = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""The same, after the number of the layer."""


class Embedding(NamedTuple):
    """The weights that make an event's tokens."""

    tables: Tensor
    """[1 to 3, indices, width] for the event's app, and then those before it. Index -1 is the last row."""
    fuse: Affine
    """Of the tokens' features."""

    def __call__(self, inputs: Inputs) -> Tensor:
        """[events, 2, width]"""
        _, indices, _ = self.tables.shape
        recent, features = (upload(each, self.tables.device) for each in (inputs.recent % indices, inputs.features()))
        apps = sum(F.embedding(recent[:, back, None], table) for back, table in enumerate(self.tables))
        return apps + F.linear(features, *self.fuse)


class Layer(NamedTuple):
    """One block's weights, and what it does with them."""

    heads: int
    attention_gain: Tensor
    feed_gain: Tensor
    query: Affine
    key_value: Affine
    out: Affine
    expand: Affine
    contract: Affine

    def __call__(self, x: Tensor, turn: Tensor, attend: Attend, rows: Tensor | slice) -> Tensor:
        """[tokens, width] -> [rows, width]. Every token gives a key and a value, but only `rows` go on."""
        normed = rms_norm(x, self.attention_gain)
        query = _split(F.linear(normed[rows], *self.query), self.heads)
        key, value = _split(F.linear(normed, *self.key_value), 2 * self.heads).chunk(2, 1)
        read = attend(_rotate(query, turn[rows]), _rotate(key, turn), value)
        x = x[rows] + F.linear(read.squeeze(0).transpose(0, 1).flatten(1), *self.out)
        gate, signal = F.linear(rms_norm(x, self.feed_gain), *self.expand).chunk(2, -1)
        return x + F.linear(F.silu(gate) * signal, *self.contract)


class Transformer(NamedTuple):
    """A network's weights, assembled once for any number of calls."""

    embed: Embedding
    frequencies: Tensor
    layers: list[Layer]
    gain: Tensor
    head: tuple[Tensor, Tensor | None]
    """The weight and bias that give a logit for each index."""

    def __call__(self, inputs: Inputs, rows: Tensor | slice, attend: AttendInLayer) -> Tensor:
        """[rows, indices] logits at some of the tokens. The last layer has queries for those alone."""
        x = self.embed(inputs).flatten(0, 1)
        turn = upload(rotations(inputs.time.flatten(), self.frequencies), x.device)
        for depth, layer in enumerate(self.layers):
            x = layer(x, turn, partial(attend, depth), rows if layer is self.layers[-1] else slice(None))
        return F.linear(rms_norm(x, self.gain), *self.head)


class Network(nn.Module, ABC):
    """The parameters of a `Transformer`. Each of its `blocks` gives a `Layer` when called."""

    size: int
    """How many indices it reads and scores."""
    frequencies: NDArray[np.float64]
    """RoPE's turns a second, for each pair of a head's dimensions. A pair with 0 stays as it is."""
    blocks: nn.ModuleList
    gain: nn.Parameter

    @abstractmethod
    def embedding(self) -> Embedding:
        """The weights that make the tokens."""

    @abstractmethod
    def readout(self) -> tuple[Tensor, Tensor | None]:
        """The weight and bias that give a logit for each index."""

    def forward(self) -> Transformer:
        layers = [block() for block in self.blocks]
        return Transformer(self.embedding(), torch.from_numpy(self.frequencies), layers, self.gain, self.readout())


def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    return F.rms_norm(x, gain.shape, gain)


def _split(x: Tensor, heads: int) -> Tensor:
    """[tokens, heads * head width] -> [1, heads, tokens, head width]"""
    return x.view(1, len(x), heads, -1).transpose(1, 2)


def _rotate(x: Tensor, turn: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))  # bfloat16 has no complex form
    return torch.view_as_real(pairs * torch.view_as_complex(turn)).flatten(-2).type_as(x)
