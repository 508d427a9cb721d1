"""`Layer`'s arithmetic for a stream, compiled: on two tokens, calling torch's operators costs more than the maths."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from appbench.models.stap.tokens import DAY, LENGTH_RATES, WAVES

Floats = NDArray[np.float32]
Affine = tuple[Floats, Floats]
EPSILON = np.finfo(np.float32).eps  # torch's in RMSNorm

_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_compiled
def waves(first: int, last: int, local: int, depth: int, gap: int) -> Floats:
    """[1, 2, WAVES] as `Inputs.waves`."""
    rates, half = len(LENGTH_RATES), WAVES // 2
    result = np.empty((1, 2, WAVES), np.float32)
    for token, dwell in enumerate((0, last - first)):
        for i in range(half):
            if i:
                angle = np.log1p(max(0, (dwell, gap, depth)[(i - 1) // rates])) * LENGTH_RATES[(i - 1) % rates]
            else:
                angle = (local + dwell) % DAY * (2 * np.pi / DAY)
            result[0, token, i], result[0, token, half + i] = np.sin(angle), np.cos(angle)
    return result


@_compiled
def rotations(times: tuple[int, int], frequencies: NDArray[np.float64]) -> Floats:
    """[tokens, frequencies, 2] as `tokens.rotations`."""
    turn = np.empty((len(times), len(frequencies), 2), np.float32)
    for token, pair in np.ndindex(turn.shape[:2]):
        angle = times[token] * frequencies[pair] % 1 * (2 * np.pi)
        turn[token, pair, 0], turn[token, pair, 1] = np.cos(angle), np.sin(angle)
    return turn


@_compiled
def logits(x: Floats, gain: Floats, head: Affine) -> Floats:
    return _linear(_rms_norm(x, gain), head)


@_compiled
def layer(
    x: Floats,
    turn: Floats,
    keys: Floats,
    values: Floats,
    start: int,
    first: int,
    attention_gain: Floats,
    feed_gain: Floats,
    query: Affine,
    key_value: Affine,
    out: Affine,
    expand: Affine,
    contract: Affine,
) -> Floats:
    """The tokens `x` enter the caches [heads, tokens, head width] at `start`. Those from `first` on go further."""
    heads, _, width = keys.shape
    normed = _rms_norm(x, attention_gain)
    both, asked = _linear(normed, key_value), _linear(normed[first:], query)
    _rotate(both, turn, heads)
    _rotate(asked, turn[first:], heads)
    read = np.zeros(asked.shape, np.float32)
    for head in range(heads):
        for token in range(len(x)):
            for i in range(width):
                keys[head, start + token, i] = both[token, head * width + i]
                values[head, start + token, i] = both[token, (heads + head) * width + i]
        for token in range(len(asked)):
            own, end = slice(head * width, (head + 1) * width), start + first + token + 1
            _attend(asked[token, own], keys[head, :end], values[head, :end], read[token, own])
    x = _add(_linear(read, out), x[first:])
    hidden = _linear(_rms_norm(x, feed_gain), expand)
    gated = np.empty((len(x), hidden.shape[1] // 2), np.float32)
    for token, i in np.ndindex(gated.shape):
        gate = hidden[token, i]
        gated[token, i] = gate * (1 + np.tanh(gate / 2)) / 2 * hidden[token, gated.shape[1] + i]  # SiLU, never inf
    return _add(_linear(gated, contract), x)


@_compiled
def _attend(query: Floats, keys: Floats, values: Floats, read: Floats) -> None:
    shares, width = _products(keys, query), len(query)
    top, scale, total = shares[0], np.float32(width**-0.5), 0.0
    for token in range(len(shares)):
        top = max(top, shares[token])
    for token in range(len(shares)):
        shares[token] = np.exp((shares[token] - top) * scale)
        total += shares[token]
    for token in range(len(shares)):
        share = shares[token]
        for i in range(width):
            read[i] += share * values[token, i]
    for i in range(width):
        read[i] /= total


@_compiled
def _products(rows: Floats, vector: Floats) -> Floats:
    result = np.empty(len(rows), np.float32)
    for row in range(len(rows)):
        total = np.float32(0)
        for i in range(len(vector)):
            total += rows[row, i] * vector[i]
        result[row] = total
    return result


@_compiled
def _linear(x: Floats, affine: Affine) -> Floats:
    weight, bias = affine
    result = np.empty((len(x), len(bias)), np.float32)
    for token in range(len(x)):
        for i, product in enumerate(_products(weight, x[token])):
            result[token, i] = product + bias[i]
    return result


@_compiled
def _rms_norm(x: Floats, gain: Floats) -> Floats:
    result = np.empty(x.shape, np.float32)
    for token in range(len(x)):
        scale = (_products(x, x[token])[token] / len(gain) + EPSILON) ** -0.5
        for i in range(len(gain)):
            result[token, i] = x[token, i] * scale * gain[i]
    return result


@_compiled
def _rotate(x: Floats, turn: Floats, heads: int) -> None:
    """RoPE, in place, on the first `heads` heads of each token."""
    pairs = turn.shape[1]
    for token in range(len(x)):
        for pair in range(heads * pairs):
            cos, sin = turn[token, pair % pairs, 0], turn[token, pair % pairs, 1]
            real, imaginary = x[token, 2 * pair], x[token, 2 * pair + 1]
            x[token, 2 * pair], x[token, 2 * pair + 1] = real * cos - imaginary * sin, real * sin + imaginary * cos


@_compiled
def _add(x: Floats, other: Floats) -> Floats:
    for index in np.ndindex(x.shape):
        x[index] += other[index]
    return x
