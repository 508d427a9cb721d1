"""`Layer` for one event's open and close, compiled. On two tokens torch spends longer calling than computing."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from appbench.models.stap.tokens import Floats

KEYS, VALUES = range(2)
EPSILON = np.finfo(np.float32).eps  # torch's default in RMSNorm
FLOOR = np.float32(-40)  # of attention logits below the highest: exp of far less is subnormal, and slow

_inner = njit(fastmath=True, error_model="numpy")


class Cache(NamedTuple):
    """A layer's keys and values, in 16 bits with a unit for each vector: reading them is what a step waits for."""

    counts: NDArray[np.int16]
    """[keys and values, heads, tokens, head width]"""
    units: Floats
    """[keys and values, heads, tokens]"""

    @classmethod
    def empty(cls, heads: int, tokens: int, width: int) -> "Cache":
        return cls(np.empty((2, heads, tokens, width), np.int16), np.empty((2, heads, tokens), np.float32))


@njit(cache=True, fastmath=True, error_model="numpy")
def advance(x: Floats, rotations: Floats, weights: Any, cache: Cache, length: int, store_only: bool) -> None:
    """Store the keys and values of `x` [2, width] as the last of `length` tokens, then update `x` in place.

    `rotations` is [2, head width / 2, cos and sin].
    """
    heads, attention_gain, feed_gain, query, key_value, out, expand, contract = weights
    size = cache.counts.shape[-1]
    normed = _rms_norm(x, attention_gain)
    new, turned = _linear(normed, key_value), np.empty((2, size), np.float32)
    for token, head in np.ndindex(2, heads):
        _rotate(new[token, head * size :], rotations[token], turned[token])
        _store(turned[token], cache, (KEYS, head, length - 2 + token))
        _store(new[token, (heads + head) * size :][:size], cache, (VALUES, head, length - 2 + token))
    if store_only:
        return

    queries = _linear(normed, query)
    read = np.zeros_like(queries)
    for head in range(heads):
        for token in range(2):
            _rotate(queries[token, head * size :], rotations[token], turned[token])
        shares = _dots(turned, cache.counts[KEYS, head, :length])
        _multiply(shares, cache.units[KEYS, head])
        shares[0, -1] = 0  # the open does not see its close
        _softmax(shares[0, :-1], np.float32(size**-0.5))
        _softmax(shares[1], np.float32(size**-0.5))
        _multiply(shares, cache.units[VALUES, head])
        _mix(shares, cache.counts[VALUES, head], read[0, head * size :], read[1, head * size :])
    _add(x, _linear(read, out))
    _add(x, _linear(_swiglu(_linear(_rms_norm(x, feed_gain), expand)), contract))


@_inner
def _store(x: Floats, cache: Cache, at: tuple[int, int, int]) -> None:
    largest = EPSILON
    for value in x:
        largest = max(largest, abs(value))
    cache.units[at] = unit = largest / 32_767
    for i, value in enumerate(x):
        cache.counts[at][i] = round(value / unit)


@_inner
def _multiply(pair: Floats, factors: Floats) -> None:
    for i in range(pair.shape[1]):
        pair[0, i] *= factors[i]
        pair[1, i] *= factors[i]


@_inner
def _dots(pair: Floats, rows: NDArray[Any]) -> Floats:
    """`pair @ rows.T`, reading each row once."""
    result = np.empty((2, len(rows)), np.float32)
    for row in range(len(rows)):
        first = second = np.float32(0)
        for i in range(rows.shape[1]):
            first += pair[0, i] * np.float32(rows[row, i])
            second += pair[1, i] * np.float32(rows[row, i])
        result[0, row], result[1, row] = first, second
    return result


@_inner
def _mix(shares: Floats, values: NDArray[np.int16], first: Floats, second: Floats) -> None:
    """Add the two rows of `shares @ values` to `first` and `second`, an event's two tokens at a time."""
    for token in range(0, shares.shape[1], 2):
        a, b, c, d = shares[0, token], shares[0, token + 1], shares[1, token], shares[1, token + 1]
        opened, closed = values[token], values[token + 1]
        for i in range(len(opened)):
            one, other = np.float32(opened[i]), np.float32(closed[i])
            first[i] += a * one + b * other
            second[i] += c * one + d * other


@_inner
def _softmax(x: Floats, scale: np.float32) -> None:
    highest, total = x[0], np.float32(0)
    for i in range(len(x)):
        highest = max(highest, x[i])
    for i in range(len(x)):
        x[i] = np.exp(max((x[i] - highest) * scale, FLOOR))
        total += x[i]
    for i in range(len(x)):
        x[i] /= total


@_inner
def _linear(x: Floats, affine: tuple[Floats, Floats]) -> Floats:
    weight, bias = affine
    result = _dots(x, weight)
    for token, i in np.ndindex(result.shape):
        result[token, i] += bias[i]
    return result


@_inner
def _rms_norm(x: Floats, gain: Floats) -> Floats:
    result, squares = np.empty_like(x), _dots(x, x)
    for token, i in np.ndindex(x.shape):
        result[token, i] = x[token, i] * gain[i] / np.sqrt(squares[token, token] / len(gain) + EPSILON)
    return result


@_inner
def _swiglu(x: Floats) -> Floats:
    hidden = x.shape[1] // 2
    result = np.empty((2, hidden), np.float32)
    for token, i in np.ndindex(result.shape):
        result[token, i] = x[token, i] / (1 + np.exp(np.minimum(-x[token, i], -FLOOR))) * x[token, hidden + i]
    return result


@_inner
def _rotate(x: Floats, rotations: Floats, result: Floats) -> None:
    for i in range(len(rotations)):
        cos, sin = rotations[i, 0], rotations[i, 1]
        result[2 * i], result[2 * i + 1] = x[2 * i] * cos - x[2 * i + 1] * sin, x[2 * i] * sin + x[2 * i + 1] * cos


@_inner
def _add(x: Floats, change: Floats) -> None:
    for token, i in np.ndindex(x.shape):
        x[token, i] += change[token, i]
