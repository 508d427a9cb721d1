"""`Layer` for one event's open and close, compiled. On two tokens torch spends longer calling than computing."""

from typing import Any

import numpy as np
from numba import njit

from appbench.models.stap.tokens import Floats

EPSILON = np.finfo(np.float32).eps  # torch's default in RMSNorm
FLOOR = np.float32(-40)  # of attention logits below the highest: exp of far less is subnormal, and slow

_inner = njit(fastmath=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


@njit(cache=True, fastmath=True, error_model="numpy")
def advance(x: Floats, rotations: Floats, weights: Any, cache: Floats, length: int, store_only: bool) -> None:
    """Store the keys and values of `x` [2, width] as the last of `length` tokens, then update `x` in place.

    `rotations` is [2, head width / 2, cos and sin], and `cache` is [keys and values, heads, tokens, head width].
    """
    heads, attention_gain, feed_gain, query, key_value, out, expand, contract = weights
    size = cache.shape[-1]
    normed = _rms_norm(x, attention_gain)
    new = _linear(normed, key_value)
    for token in range(2):
        for head in range(heads):
            _rotate(new[token, head * size :], rotations[token], cache[0, head, length - 2 + token])
            for i in range(size):
                cache[1, head, length - 2 + token, i] = new[token, (heads + head) * size + i]
    if store_only:
        return

    queries = _linear(normed, query)
    asked, read = np.empty((2, size), np.float32), np.zeros_like(queries)
    for head in range(heads):
        for token in range(2):
            _rotate(queries[token, head * size :], rotations[token], asked[token])
        shares = _dots(asked, cache[0, head, :length])
        shares[0, -1] = 0  # the open does not see its close
        _softmax(shares[0, :-1], np.float32(size**-0.5))
        _softmax(shares[1], np.float32(size**-0.5))
        _mix(shares, cache[1, head], read[0, head * size :], read[1, head * size :])
    _add(x, _linear(read, out))
    _add(x, _linear(_swiglu(_linear(_rms_norm(x, feed_gain), expand)), contract))


@_inner
def _dots(pair: Floats, rows: Floats) -> Floats:
    """`pair @ rows.T`, reading each row once."""
    result = np.empty((2, len(rows)), np.float32)
    for row in range(len(rows)):
        first = second = np.float32(0)
        for i in range(rows.shape[1]):
            first += pair[0, i] * rows[row, i]
            second += pair[1, i] * rows[row, i]
        result[0, row], result[1, row] = first, second
    return result


@_inner
def _mix(shares: Floats, values: Floats, first: Floats, second: Floats) -> None:
    """Add the two rows of `shares @ values` to `first` and `second`, an event's two tokens at a time."""
    for token in range(0, shares.shape[1], 2):
        a, b, c, d = shares[0, token], shares[0, token + 1], shares[1, token], shares[1, token + 1]
        opened, closed = values[token], values[token + 1]
        for i in range(len(opened)):
            one, other = opened[i], closed[i]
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
        result[token, i] = x[token, i] / (1 + np.exp(min(-x[token, i], -FLOOR))) * x[token, hidden + i]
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
