from itertools import product

import numpy as np
import pytest

from appbench.results.statistics import LEVEL, MAX_BLOCKS, SignFlips, holm
from datamodules import open_dataset
from datamodules.preparation import prepare
from datamodules.splits import split_log

PAIRS = 2000


@pytest.fixture(params=["stand-in", "ubiqlog paper", "ubiqlog launch"])
def sizes(request):
    """Each user's number of test targets."""
    if request.param == "stand-in":
        return (6000 * 0.6 ** np.arange(25)).astype(int) + 5  # the largest user has 40% of them
    dataset = open_dataset("ubiqlog", request.getfixturevalue("real_data") / "ubiqlog")
    log = prepare(dataset, request.param.split()[1])
    return np.unique(log.user[split_log(log).test], return_counts=True)[1]


def hits(sizes, seed, advantage=0.0):
    """[users, PAIRS] for models that are right half of the time, give or take 3 points for each user."""
    random = np.random.default_rng(seed)
    return random.binomial(sizes[:, None], random.normal(0.5 + advantage, 0.03, (len(sizes), PAIRS))).astype(float)


def test_false_alarms_power_and_coverage_with_uneven_users(sizes):
    flips = SignFlips(sizes)
    false_alarms = np.mean(flips.p_values(hits(sizes, 0) - hits(sizes, 1)) <= LEVEL)
    power = np.mean(flips.p_values(hits(sizes, 2, advantage=0.08) - hits(sizes, 3)) <= LEVEL)
    low, high = flips.intervals(hits(sizes, 4))
    coverage = np.mean((low <= 0.5) & (high >= 0.5))
    print(f"{len(sizes)} users, largest {sizes.max() / sizes.sum():.0%}: {false_alarms=} {power=} {coverage=}")
    assert 0.03 < false_alarms <= 0.07
    assert power > 0.8
    assert 0.93 < coverage < 0.97


def test_few_users_get_the_exact_p_value():
    differences = np.array([0.1, 0.2, -0.3, 0.7, 1.5, 0.4, -0.2, 2.0, 0.3, 0.0])
    totals = np.abs(np.array(list(product([1, -1], repeat=10))) @ differences).round(9)
    assert SignFlips(np.ones(10, int)).p_values(differences[:, None]) == [np.mean(totals >= totals[0])]


def test_identical_models_are_never_told_apart():
    assert SignFlips(np.arange(1, 21)).p_values(np.zeros((20, 1))) == [1]


@pytest.mark.parametrize("users", [10, 40])
def test_an_interval_holds_the_means_that_the_test_does_not_reject(users):
    random = np.random.default_rng(0)
    sizes = random.integers(1, 200, users)
    sums, flips = (sizes * random.normal(50, 5, users))[:, None], SignFlips(sizes)
    low, high = flips.intervals(sums)[:, 0]
    means = np.array([low - 0.05, low + 0.05, high - 0.05, high + 0.05])
    assert list(flips.p_values(sums - sizes[:, None] * means) <= LEVEL) == [True, False, False, True]


def test_many_users_flip_in_blocks_and_keep_the_level():
    sizes = np.random.default_rng(0).integers(1, 50, 3 * MAX_BLOCKS)
    flips = SignFlips(sizes)
    assert 0.03 < np.mean(flips.p_values(hits(sizes, 0) - hits(sizes, 1)) <= LEVEL) <= 0.07
    assert flips.p_values((hits(sizes, 2, advantage=0.05) - hits(sizes, 3))[:, :10]).max() < LEVEL


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.6, 0.03, 0.7])) == pytest.approx([0.12, 0.05, 1, 0.12, 1])
