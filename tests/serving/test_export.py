import json
import runpy
from dataclasses import replace

import numpy as np
import pytest
import torch

from appbench import UserError, WindowConfig
from appbench.cli import main
from appbench.modeling.registry import find_model, members
from appbench.results.run import Vocabulary
from appbench.serving.trained import Trained
from appbench.testing import all_scores, planted_log
from datamodules import NextAppDataModule, WindowView

onnxruntime = pytest.importorskip("onnxruntime")
from appbench.serving.export import export  # noqa: E402

DATA = NextAppDataModule(planted_log(users=2, events=70))


def exported(name, folder, **settings):
    model_class, log = find_model(name), DATA.log
    torch.manual_seed(0)
    model = model_class(DATA.schema, model_class.Config.parse(settings))
    model.fit(DATA.part("train"))
    export(Trained(name, model.eval(), Vocabulary(log.apps, log.users, log.places), log.protocol, "planted"), folder)
    return model, onnxruntime.InferenceSession(folder / "model.onnx")


def is_window_model(name):
    return issubclass(find_model(name).Config, WindowConfig)


@pytest.mark.parametrize("name", [name for name in members("all") if is_window_model(name)])
def test_a_window_model_scores_in_onnx_as_in_evaluation(name, tmp_path):
    model, session = exported(name, tmp_path)
    assert isinstance(model.view, WindowView)
    for row in (2, 60):
        part = replace(DATA.part("all"), targets=torch.tensor([row]))
        batch = part.windows(part.targets, model.view.length)
        (scores,) = session.run(None, {each.name: getattr(batch, each.name).numpy() for each in session.get_inputs()})
        np.testing.assert_allclose(scores, all_scores(model, part), atol=1e-3)
    assert json.loads((tmp_path / "vocabulary.json").read_text())["apps"] == DATA.log.apps


def test_staps_step_streams_as_its_recipe_says(tmp_path):
    model, session = exported("stap", tmp_path, context=64)
    order = json.loads((tmp_path / "streaming.json").read_text())["order"]
    expected = all_scores(model, replace(DATA.part("all"), targets=torch.arange(1, 60)))
    shape, instances, events = session.get_inputs()[3].shape, [], DATA.events
    for at in range(59):
        if at % 16 == 0:
            caches = {name: np.zeros(shape, np.float32) for name in ("keys", "values")}
            instances = [*instances[-1:], {"held": {}, "recent": [-1, -1], "length": 0, **caches}]
        for one in reversed(instances):
            index, length = one["held"].setdefault(int(events.app[at]), order[len(one["held"])]), one["length"]
            gap = events.first[at] - events.last[at - 1] if length else 0
            feed = {"event": [events.first[at], events.last[at], events.local[at], events.depth[at]]}
            feed |= {"recent": [index, *one["recent"]], "gap": [gap], "length": [length]}
            feed = {name: np.array(list(map(int, value))) for name, value in feed.items()}
            logits, keys, values = session.run(None, feed | {"keys": one["keys"], "values": one["values"]})
            one["keys"][:, :, length : length + 2], one["values"][:, :, length : length + 2] = keys, values
            one.update(recent=feed["recent"][:2], length=length + 2)
        held = instances[0]["held"]
        np.testing.assert_allclose(logits[list(held.values())], expected[at, list(held)], atol=1e-3)


def test_habit_comes_with_a_specification_and_vectors_that_its_scorer_matches(tmp_path, capsys):
    assert main(["export", "--out", str(tmp_path)]) == 0
    vectors = json.loads((tmp_path / "test_vectors.json").read_text())
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for check in vectors["checks"]:
        features = np.float32([check["features"]])
        mask = np.array([check["apps"][: features.shape[1]]]) >= 0
        np.testing.assert_allclose(
            session.run(None, {"features": features, "mask": mask})[0][0], check["scores"], atol=1e-3
        )
    assert (tmp_path / "specification.md").read_text().startswith("# ")
    reference = runpy.run_path(str(tmp_path / "reference.py"))
    reference["check"](tmp_path)
    assert "All 10 test vectors agree" in capsys.readouterr().out


def test_a_trained_habit_exports_its_app_embeddings(tmp_path):
    _, session = exported("habit", tmp_path, memory=120)
    assert [each.name for each in session.get_inputs()] == ["features", "mask", "known"]
    assert json.loads((tmp_path / "vocabulary.json").read_text())["apps"] == DATA.log.apps
    runpy.run_path(str(tmp_path / "reference.py"))["check"](tmp_path)


def test_a_model_that_cannot_export_says_why(tmp_path):
    with pytest.raises(UserError, match="whole history"):
        exported("markov", tmp_path)
    assert not list(tmp_path.iterdir())
