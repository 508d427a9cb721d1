from collections import Counter

import numpy as np
import pytest
import torch

from appbench import HistoryView
from appbench.testing import ModelContract, all_scores, planted_log
from baselines.markov import Markov
from baselines.mfu import MFU
from baselines.mru import MRU
from baselines.switchback import Switchback
from datamodules import NextAppDataModule


class TestMFU(ModelContract):
    model = MFU


class TestMRU(ModelContract):
    model = MRU


class TestSwitchback(ModelContract):
    model = Switchback


class TestMarkov(ModelContract):
    model = Markov


def frequency(past, app):
    return past.count(app)


def recency(past, app):
    return max((index + 1 for index, used in enumerate(past) if used == app), default=0)


def switchback(past, app):
    return 0.5 if app == past[-1] else recency(past, app)


def markov(past, app):
    chance = past.count(app) / len(past)
    for order in (1, 2):
        followers = Counter(past[i] for i in range(order, len(past)) if past[i - order : i] == past[-order:])
        weight = Markov.Config().backoff * max(len(followers), 1)
        chance = (followers[app] + weight * chance) / (followers.total() + weight)
    return np.float32(np.log(max(chance, 1e-20)))


@pytest.mark.parametrize(
    ("rule", "naive"), [(MFU, frequency), (MRU, recency), (Switchback, switchback), (Markov, markov)]
)
def test_a_rule_orders_apps_as_its_definition_does_across_spans(rule, naive, monkeypatch):
    log = planted_log(users=3, events=90)
    log.app[:] = np.random.default_rng(0).zipf(1.5, len(log)) % len(log.apps)
    data = NextAppDataModule(log)
    monkeypatch.setattr(rule, "view", HistoryView(span=16, batch_size=32))
    model = rule(data.schema, rule.Config())
    for name in ("train", "test"):
        for target, scores in zip(data.targets(name), all_scores(model, data.part(name)), strict=True):
            past = log.app[target - log.position[target] : target].tolist()
            expected = torch.tensor([float(naive(past, app)) for app in range(len(log.apps))])
            assert torch.equal(scores[:, None] > scores, expected[:, None] > expected)
