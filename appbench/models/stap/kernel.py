"""The Transformer for a stream, compiled: on two tokens, calling torch's operators costs more than the maths."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from appbench.models.stap.tokens import DAY, FLAGS, LENGTH_RATES, WAVES

Floats = NDArray[np.float32]
Affine = tuple[Floats, Floats]
EPSILON = np.finfo(np.float32).eps  # torch's in RMSNorm
LN2, LOG2_E = np.float32(math.log(2)), np.float32(math.log2(math.e))
TAYLOR = tuple(np.float32(1 / math.factorial(power)) for power in range(6, -1, -1))  # of exp

_compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_compiled
def embed(row: NDArray[np.int64], tables: Floats, fuse: Affine) -> Floats:
    """[2, width] as `Embedding`, from the columns of `Inputs`."""
    first, last, local, depth, gap = row[:5]
    recent, rates, half = row[5:], len(LENGTH_RATES), WAVES // 2
    features = np.empty((2, WAVES + FLAGS), np.float32)
    for token, dwell in enumerate((0, last - first)):
        for i in range(half):
            if i:
                angle = np.log1p(max(0, (dwell, gap, depth)[(i - 1) // rates])) * LENGTH_RATES[(i - 1) % rates]
            else:
                angle = (local + dwell) % DAY * (2 * np.pi / DAY)
            features[token, i], features[token, half + i] = np.sin(angle), np.cos(angle)
        flags = token == 1, recent[0] == recent[1], recent[0] == recent[2], (local // DAY + 3) % 7 > 4
        for i, flag in enumerate(flags):
            features[token, WAVES + i] = flag
    x = _linear(features, fuse)
    for back, token, i in np.ndindex(len(tables), 2, x.shape[1]):
        x[token, i] += tables[back, recent[back], i]
    return x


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
    read, end = np.empty(asked.shape, np.float32), start + len(x)
    for head in range(heads):
        for token in range(len(x)):
            for i in range(width):
                keys[head, start + token, i] = both[token, head * width + i]
                values[head, start + token, i] = both[token, (heads + head) * width + i]
        own = slice(head * width, (head + 1) * width)
        reads = _attend(asked[0, own], asked[-1, own], keys[head, :end], values[head, :end])
        for token, i in np.ndindex(len(asked), width):
            read[token, head * width + i] = reads[first + token, i]
    x = _add(_linear(read, out), x[first:])
    hidden = _linear(_rms_norm(x, feed_gain), expand)
    gated = np.empty((len(x), hidden.shape[1] // 2), np.float32)
    for token, i in np.ndindex(gated.shape):
        gate = hidden[token, i]
        gated[token, i] = gate * (1 + np.tanh(gate / 2)) / 2 * hidden[token, gated.shape[1] + i]  # SiLU, never inf
    return _add(_linear(gated, contract), x)


@_compiled
def _attend(at_open: Floats, at_close: Floats, keys: Floats, values: Floats) -> Floats:
    """[2, head width] what the queries of the last two tokens read.

    Fetching the cache takes most of the time, so they share one pass over it, from its start and its middle at once.
    """
    half, width = len(keys) // 2, len(at_open)
    opens, closes = np.empty(len(keys), np.float32), np.empty(len(keys), np.float32)
    for early in range(half):
        late = early + half
        a = b = c = d = np.float32(0)
        for i in range(width):
            a, b = a + keys[early, i] * at_open[i], b + keys[late, i] * at_open[i]
            c, d = c + keys[early, i] * at_close[i], d + keys[late, i] * at_close[i]
        opens[early], opens[late], closes[early], closes[late] = a, b, c, d
    _softmax(opens[:-1], np.float32(width**-0.5))
    _softmax(closes, np.float32(width**-0.5))
    opens[-1] = 0  # an open does not see its close
    reads = np.zeros((2, width), np.float32)
    for early in range(half):
        late = early + half
        a, b, c, d = opens[early], opens[late], closes[early], closes[late]
        for i in range(width):
            first, second = values[early, i], values[late, i]
            reads[0, i] += a * first + b * second
            reads[1, i] += c * first + d * second
    return reads


@_compiled
def _softmax(x: Floats, scale: np.float32) -> None:
    """In place."""
    top, total = x[0], np.float32(0)
    for i in range(len(x)):
        top = max(top, x[i])
    for i in range(len(x)):
        x[i] = _exp((x[i] - top) * scale)
        total += x[i]
    share = np.float32(1) / total
    for i in range(len(x)):
        x[i] *= share


@_compiled
def _exp(x: np.float32) -> np.float32:
    """For x <= 0. Unlike the C library's, it compiles to vector instructions."""
    x = max(x, np.float32(-60))
    doublings = np.floor(x * LOG2_E + np.float32(0.5))
    rest, series = x - doublings * LN2, np.float32(0)
    for coefficient in TAYLOR:
        series = series * rest + coefficient
    return series * np.int32(np.int32(doublings) + 127 << 23).view(np.float32)  # the bits of 2 ** doublings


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
