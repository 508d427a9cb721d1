"""Models learn effects that are planted in the query and in signals, and that nothing else shows. All is simulated."""

from dataclasses import replace

import numpy as np
import pytest

from appbench.modeling.registry import MissingDependency, find_model
from appbench.testing import all_scores, planted_log
from appbench.training.scoring import rank_targets
from appbench.training.trainer import Stopping, train
from datamodules import PROTOCOLS, NextAppDataModule
from datamodules.signals import KINDS, NOTIFICATION, Signals

BASE = replace(planted_log(users=4, events=300), protocol=PROTOCOLS["suggest"])
RANDOM = np.random.default_rng(0)
APP = RANDOM.integers(0, 4, len(BASE))  # chance is 25%


def at_times(time, **changes):
    return replace(BASE, app=APP, first=time, last=time, depth=0 * APP, **changes)


DAYS = 86_400 * (20_000 + np.arange(len(BASE)))
LOGS = {
    "hour": at_times(DAYS + 6 * 3600 * APP),
    "wait": at_times(DAYS[0] + np.cumsum(np.array([0, 120, 900, 7200])[APP])),
    "place": at_times(DAYS, place=APP),
    "wifi": at_times(DAYS, context={"wifi": APP}, context_names={"wifi": list("abcd")}),
    "battery": at_times(DAYS, context={"battery": np.float32(APP + RANDOM.random(len(APP)))}),
    "notification": at_times(DAYS, signals=Signals(BASE.user, DAYS - 90, 0 * APP + KINDS.index(NOTIFICATION), APP)),
}
BRISK = {"lr": 0.01, "batch_size": 64, "width": 16, "window": 4}
TREES = {"trees": 10, "leaf_size": 20, "learning_rate": 0.3}


def accuracy(name, settings, log):
    try:
        model_class = find_model(name)
    except MissingDependency as reason:
        pytest.skip(str(reason))
    data, config = NextAppDataModule(log), model_class.Config.parse(settings)
    model, _ = train(model_class, config, data, stopping=Stopping(4, patience=None))
    return rank_targets(model, data.part("test")).means()["acc@1"]


@pytest.mark.parametrize(
    ("name", "settings", "effect"),
    [
        ("appusage2vec", BRISK | {"lr": 0.05}, "hour"),
        ("tgt", BRISK | {"hidden": 16, "layers": 1, "lr": 0.03}, "hour"),
        ("neusa", BRISK, "hour"),
        *(("cosem", BRISK, effect) for effect in ("hour", "place")),
        *(("sagcn", BRISK | {"history": 8}, effect) for effect in ("hour", "place")),
        ("misapp", BRISK | {"hidden": 16, "layers": 1, "query": True}, "hour"),
        ("deepapp", BRISK | {"window": 8}, "hour"),
        ("frecency", {}, "wait"),
        *(("gbdt", TREES, effect) for effect in LOGS),
    ],
)
def test_a_planted_effect_is_learned(name, settings, effect):
    assert accuracy(name, settings, LOGS[effect]) > 70


@pytest.mark.parametrize(("name", "settings"), [("frecency", {}), ("hstu-counts", BRISK | {"layers": 1, "window": 16})])
def test_the_wait_tells_staying_from_moving_on(name, settings):
    moves_on = APP % 2
    log = replace(at_times(DAYS[0] + np.cumsum(np.where(moves_on, 120, 7200))), app=moves_on.cumsum() % 3)
    assert accuracy(name, settings, log) > 85
    assert accuracy(name, settings, replace(log, protocol=PROTOCOLS["launch"])) < 60


@pytest.mark.parametrize("effect", LOGS)
def test_under_launch_the_effects_cannot_be_seen(effect):
    assert accuracy("gbdt", TREES, replace(LOGS[effect], protocol=PROTOCOLS["launch"])) < 35


def test_frecency_is_unmoved_where_every_wait_is_alike():
    parts = [
        NextAppDataModule(replace(LOGS["place"], protocol=PROTOCOLS[name])).part("test")
        for name in PROTOCOLS
        if name != "paper"
    ]
    rule = find_model("frecency")
    launch, suggest = (all_scores(rule(part.schema, rule.Config()), part) for part in parts)
    assert launch.allclose(suggest)
