"""Tests and intervals that take the user, not the target, as the independent unit."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from datamodules.event_log import Ints

Floats = NDArray[np.float64]

LEVEL = 0.05
MIN_USERS = 10
FLIPS = 2**13
MAX_BLOCKS = 256


class SignFlips:
    """Inference on means over targets, given as `sums[users, quantities]`, by flipping the signs of whole users.

    A user's weight stays fixed under a flip, so a few heavy users do not inflate false alarms as they do a bootstrap's.
    """

    def __init__(self, targets: Ints) -> None:
        """`targets[users]` counts each user's targets."""
        # Past MAX_BLOCKS users, several flip together. The test stays exact, and its cost stops growing.
        self._block = np.argsort(np.argsort(targets, kind="stable")) % MAX_BLOCKS
        self._flipped = _patterns(min(len(targets), MAX_BLOCKS))
        self._flipped_targets = self._flipped_sums(targets[:, None])

    def p_values(self, differences: Floats) -> Floats:
        """[quantities] two-sided, for the hypothesis that each user's difference could as well have the other sign."""
        total = differences.sum(0)
        rounding = 1e-9 * np.abs(differences).sum(0)
        as_extreme = np.abs(total - 2 * self._flipped_sums(differences)) >= np.abs(total) - rounding
        return (1 + as_extreme.sum(0)) / (1 + len(self._flipped))

    def intervals(self, sums: Floats) -> Floats:
        """[2, quantities] the lowest and highest mean that the test would not reject.

        These are quantiles of the flipped users' own means (Hartigan's typical values).
        """
        means = np.sort((self._flipped_sums(sums) / self._flipped_targets).T)
        outside = int(LEVEL / 2 * (1 + len(self._flipped))) - 1
        return means[:, [outside, -1 - outside]].T

    def _flipped_sums(self, sums: Floats | Ints) -> Floats:
        return self._flipped @ np.stack([np.bincount(self._block, column) for column in sums.T], axis=1)


def holm(p_values: Floats) -> Floats:
    """Holm's step-down correction of a family of p-values."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)]


@lru_cache(1)
def _patterns(blocks: int) -> Floats:
    """[patterns, blocks] 1 where a block flips: every way to flip some, or a seeded sample where there are too many."""
    if 2**blocks <= FLIPS:
        flipped = np.arange(2**blocks)[:, None] >> np.arange(blocks) & 1
    else:
        flipped = np.random.default_rng(0).integers(2, size=(FLIPS, blocks), dtype=np.int8)
    return flipped[flipped.any(1)].astype(float)
