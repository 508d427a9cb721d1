import json
import shutil
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

from appbench import Predictor, UserError
from appbench.cli import main
from appbench.modeling.registry import MissingDependency, find_model, registered
from appbench.results.run import Vocabulary
from appbench.serving.trained import Trained
from appbench.testing import all_scores, planted_log
from datamodules import NextAppDataModule, open_dataset

LOG = planted_log(users=2, events=70)
ZONE = timezone(timedelta(hours=1))
# Two records an event, so that merging is exercised.
RECORDS = pl.DataFrame(
    {
        "user": np.repeat([LOG.users[user] for user in LOG.user], 2),
        "time": [datetime.fromtimestamp(int(t), ZONE).isoformat() for t in np.c_[LOG.first, LOG.last].flat],
        "app": np.repeat([LOG.apps[app] for app in LOG.app], 2),
        "place": [[*LOG.places, None][place] for place in np.repeat(LOG.place, 2)],
    }
)


@pytest.mark.parametrize("protocol", ["paper", "launch"])
@pytest.mark.parametrize("name", [name for name in registered() if name != "maple"])  # which needs a download
def test_both_routes_give_the_scores_of_evaluation(name, protocol):
    try:
        model_class = find_model(name)
    except MissingDependency as reason:
        pytest.skip(str(reason))
    data = NextAppDataModule(open_dataset(data=RECORDS), protocol)
    log, part = data.log, data.part("all")
    torch.manual_seed(0)
    model = model_class(data.schema, model_class.Config())
    model.fit(part)
    target = log.starts[1] + 66
    expected = dict(
        zip(log.apps, all_scores(model, replace(part, targets=torch.tensor([target])))[0].tolist(), strict=True)
    )
    past = RECORDS.filter(
        pl.col("user") == log.users[1],
        pl.col("time").str.to_datetime(time_zone="UTC").dt.epoch("s") <= log.last[target - 1],
    )

    predictor = Predictor(Trained(name, model, Vocabulary(log.apps, log.users, log.places), log.protocol, "planted"))
    for user, time, app, place in past.iter_rows():
        predictor.observe(app, datetime.fromisoformat(time), user, place)
    for top in (predictor.top(12, log.users[1]), predictor.top_after(open_dataset(data=past), 12)[log.users[1]]):
        assert len(top) == 12
        assert [each.score for each in top] == pytest.approx([expected[each.app] for each in top], rel=1e-3, abs=1e-3)
        assert [each.score for each in top] == sorted((each.score for each in top), reverse=True)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    RECORDS.write_csv(folder / "log.csv")
    shutil.copy(Path(__file__).parents[2] / "docs/examples/my_model.py", folder)
    models = f"mru,markov,gru4rec,{folder}/my_model.py:MyModel"
    options = ["--data", str(folder / "log.csv"), "--protocol", "launch", "--epochs", "1"]
    assert main(["bench", *options, "--models", models, "--out", str(folder / "out")]) == 0
    (folder / "recent.csv").write_text("user,time,app\nnew,1800000000,app 03\nnew,1800000009,Unheard of\n")
    return folder


def predict(capsys, results, *arguments):
    assert main(["predict", *map(str, arguments), "--data", str(results / "recent.csv"), "--json"]) == 0
    output = capsys.readouterr()
    return json.loads(output.out)["new"], output.err


def test_a_results_folder_gives_its_best_row_on_validation(capsys, results):
    top, said = predict(capsys, results, results / "out")
    assert "markov, trained on log" in said
    assert {each["app"] for each in top} == {"app 03", "Unheard of"}
    assert sum(each["probability"] for each in top) == pytest.approx(1)


def test_a_fixed_vocabulary_copes_with_a_new_user_and_app(capsys, results):
    top, _ = predict(capsys, results, next(results.glob("out/runs/gru4rec-*")), "--top", 3)
    assert len(top) == 3
    assert {each["app"] for each in top} <= set(LOG.apps)


def test_a_rule_that_only_ranks_gives_no_probabilities(capsys, results):
    top, _ = predict(capsys, results, results / "out", "--model", "mru")
    assert [(each["app"], each["probability"]) for each in top] == [("Unheard of", None), ("app 03", None)]


def test_with_no_run_the_pretrained_model_predicts(capsys, results):
    top, said = predict(capsys, results)
    assert "habit-pretrained" in said
    assert top[0]["app"] == "app 03"


def test_a_run_never_decides_which_code_is_executed(results, tmp_path):
    run = next(results.glob("out/runs/MyModel-*"))
    with pytest.raises(UserError, match=r"--model PATH/my_model\.py:MyModel"):
        Predictor.load(run)
    assert Predictor.load(run, f"{results}/my_model.py:MyModel").apps == LOG.apps

    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    run = shutil.copytree(next(results.glob("out/runs/mru-*")), tmp_path / "run")
    torch.save(Payload(), run / "weights.pt")
    with pytest.raises(UserError, match="more than tensors"):
        Predictor.load(run)
    assert not (tmp_path / "ran").exists()


def test_records_must_come_in_order(results):
    predictor = Predictor.load(results / "out", "mru")
    predictor.observe("a", 100)
    with pytest.raises(UserError, match="in order"):
        predictor.observe("b", 99)
    assert [each.app for each in predictor.top()] == ["a"]


def test_profile_adds_onnx_latency_to_the_board(results, capsys):
    pytest.importorskip("onnxruntime")
    out, mine = str(results / "out"), f"{results}/my_model.py:MyModel"
    assert main(["profile", out, "--dataset", "demo"]) == 1
    assert "not the data that the board scored" in capsys.readouterr().err
    assert main(["profile", out, "--data", str(results / "log.csv"), "--models", "mru"]) == 0
    assert main(["profile", out, "--models", mine]) == 0
    assert "cannot be exported" in capsys.readouterr().err
    table = pl.read_csv(results / "out/leaderboard.csv").filter(pl.col("onnx_latency_p50_ms") > 0)
    assert table["model"].to_list() == ["my_model.py:MyModel"]
