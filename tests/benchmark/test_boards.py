"""Nothing on a board is replaced silently, whatever is damaged is made again, and the board says what happened."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from appbench import Predictor
from appbench.cli import main
from datamodules.errors import without_paths

MINE = "my_model.py:MyModel"
OF_A_RUN = [f"runs/*/{name}" for name in ("run.json", "weights.pt", "vocabulary.json", "predictions/*", "costs.json")]
OF_THE_FOLDER = ["trials/*/run.json", "boards/*.json", "latest.json", "experiment.toml", "studies.log"]


def test_a_smaller_budget_never_replaces_a_larger_one(bench, capsys):
    tuned = bench("--models", f"{MINE},mfu", "--trials", "3", "--seeds", "2", "--set", "lr=[0.02]")
    rows = bench("--models", f"{MINE},mfu")
    assert rows.keys() == {MINE, f"{MINE} (1 seed, untuned)", "mfu"}
    assert [rows[name]["mrr@5"] for name in tuned] == [row["mrr@5"] for row in tuned.values()]
    assert rows["mfu"]["seeds"] == 2
    assert bench("--models", MINE).keys() == rows.keys()

    capsys.readouterr()
    assert bench("--models", MINE, "--seeds", "2").keys() == {MINE, f"{MINE} (untuned)", "mfu"}
    assert f"replaces the earlier runs of {MINE} (1 seed, untuned)" in capsys.readouterr().err


def test_logs_of_one_name_get_folders_and_titles_of_their_own(project):
    for month, log in {"jan": "log.csv", "feb": "other.csv"}.items():
        Path(month).mkdir()
        shutil.copy(log, f"{month}/log.csv")
    for month in ("jan", "feb", "jan", "feb"):
        assert main(["bench", "--data", f"{month}/log.csv", "--protocol", "launch", "--models", "mfu"]) == 0
    titles = {
        path.parent.name: pl.read_csv(path)["dataset"].item() for path in project.glob("results/*/leaderboard.csv")
    }
    assert titles == {"log-launch-standard": "log", "feb-log-launch-standard": "feb/log"}


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize("harm", [cut, Path.unlink])
@pytest.mark.parametrize("pattern", [*OF_A_RUN, *OF_THE_FOLDER])
def test_the_same_command_remakes_whatever_is_damaged(bench, project, capsys, pattern, harm):
    options = "--models", "markov", "--trials", "2"
    expected = bench(*options)["markov"]
    for path in list(project.glob(f"out/{pattern}")):
        harm(path)
    capsys.readouterr()
    row = bench(*options)["markov"]
    assert (row["mrr@5"], row["trials"], row["latency_p50_ms"] > 0) == (expected["mrr@5"], 2, True)
    if harm is cut and pattern not in ("latest.json", "runs/*/costs.json"):
        assert "is damaged" in capsys.readouterr().err
    assert main(["predict", "out", "--data", "log.csv"]) == 0


def test_a_row_whose_run_is_gone_stops_no_other_command_and_comes_back(bench, project):
    expected = bench("--models", "mfu")["mfu"]
    shutil.rmtree("out/runs")
    assert bench("--models", "mru")["mfu"]["state"] == "damaged"
    assert main(["report", "out"]) == 0
    assert bench("--models", "mfu")["mfu"]["mrr@5"] == expected["mrr@5"]


@pytest.mark.filterwarnings("always::UserWarning")
def test_a_cut_off_cache_is_read_again(bench, project, monkeypatch, capsys):
    monkeypatch.setenv("APPBENCH_CACHE", str(project / "cache"))
    expected = bench("--models", "mfu")
    cut(next(project.glob("cache/prepared/*")))
    assert bench("--models", "mfu") == expected
    assert "were damaged" in capsys.readouterr().err


def test_a_row_of_another_version_says_so(bench, project):
    assert bench("--models", "mfu")["mfu"]["note"] is None
    (path,) = project.glob("out/runs/*/run.json")
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"versions": record["versions"] | {"torch": "2.0.1"}}))
    assert "Made with torch 2.0.1" in bench("--models", "mfu")["mfu"]["note"]


def test_the_other_log_is_read_with_the_same_options(bench):
    options = "--models", "markov", "--ignore-apps", "0[1-4]$"
    there = bench(*options, "--data", "other.csv", out="there")["markov"]
    for data in (["--data", "log.csv"], ["--dataset", "demo", "--data", ""]):
        arguments = ["bench", *options, "--protocol", "launch", "--test-on", "other.csv", "--out", "out"]
        assert main([*arguments, *(data if data[-1] else data[:2])]) == 0
        row = pl.read_csv("out/leaderboard.csv").row(named=True)
        assert [row[key] for key in ("mrr@5", "n_test", "trained_on")] == [there["mrr@5"], there["n_test"], "other"]


def test_an_earlier_export_of_the_training_log_is_refused(bench, capsys):
    log = pl.read_csv("log.csv")
    log.filter(pl.int_range(pl.len()).over("user") < 100).with_columns(user="phone of " + pl.col("user")).write_csv(
        "earlier.csv"
    )
    bench("--models", "markov", "--test-on", "earlier.csv", status=1)
    assert "200 of the 200 targets of --test-on are among the events being trained on" in capsys.readouterr().err


def test_a_pretrained_model_has_no_training_here(bench):
    row = bench("--models", "habit-pretrained")["habit-pretrained"]
    assert Predictor.load("out").trained.dataset == row["trained_on"]
    assert row["trained_on"] == "gesis and ubiqlog"
    assert [row[key] for key in ("train_s", "n_train", "peak_memory_mb")] == [None, None, None]


def test_a_cold_boards_counts_are_all_over_its_folds(bench, project):
    row = bench("--models", "mfu", "--split", "cold", "--folds", "3")["mfu"]
    data = json.loads(next(project.glob("out/boards/*.json")).read_text())["data"]
    assert [data["train"], data["val"], data["test"], row["n_train"]] == [24 * 149, 3 * 149, 3 * 149, 24 * 149]


def test_the_history_that_a_window_really_held_is_shown(bench):
    row = bench("--models", MINE, "--protocol", "paper", "--set", "window=200")[f"{MINE} (window=200)"]
    median, most = (int(word) for word in row["history"].split() if word.isdigit())
    assert (row["track"], row["inputs"]) == ("window", "apps")
    assert 8 <= median < most < 100


def test_no_report_holds_a_folder_or_a_pattern(bench, project):
    Path("opens.py").write_text(
        "from my_model import MyModel\n"
        "class Opens(MyModel):\n"
        "    class Config(MyModel.Config):\n"
        "        file: str = ''\n"
        "class Fails(Opens):\n"
        "    def fit(self, train):\n"
        "        open(self.config.file)\n"
    )
    models = f"{project}/opens.py:Opens,{project}/opens.py:Fails"
    options = "--data", str(project / "log.csv"), "--ignore-apps", "secret|03", "--set", f"file={project}/w.pt"
    bench("--models", models, *options, status=1)
    for path in project.glob("out/leaderboard.*"):
        assert project.name not in path.read_text().replace("\\_", "_")
        assert "secret" not in path.read_text()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("No such file: '/home/Ann Lee/x/w.pt'", "No such file: 'w.pt'"),
        (r"file=C:\Users\ann\w.pt, k=1", "file=w.pt, k=1"),
        ("~/ann/w.pt", "w.pt"),
        ("ACC / MRR, 1/2, google-t5/t5-small, https://example.org/a/b", None),
    ],
)
def test_only_absolute_paths_are_cut(text, shown):
    assert without_paths(text) == (shown or text)


def test_predictions_are_made_from_records_read_as_the_training_log_was(bench, capsys):
    log = pl.read_csv("log.csv")
    noisy = pl.concat([log, log.with_columns(pl.col("timestamp") + 1, app=pl.lit("Screen off"))])
    noisy.rename({"app": "what"}).write_csv("noisy.csv")
    noisy.write_csv("plain.csv")
    options = "--app-column", "what", "--ignore-apps", "^screen", "--time-zone", "Asia/Tokyo"
    bench("--data", "noisy.csv", "--models", "habit", "--set", "epochs=1", *options)

    def predict(*arguments):
        capsys.readouterr()
        assert main(["predict", "out", "--json", *arguments]) == 0
        return json.loads(capsys.readouterr().out)

    expected = predict("--data", "log.csv", "--time-zone", "Asia/Tokyo")
    assert predict("--data", "noisy.csv") == predict("--data", "plain.csv") == expected
    assert predict("--data", "log.csv", "--time-zone", "+00:30") != expected

    predictor, user = Predictor.load("out"), log["user"][0]
    for _, time, app in noisy.filter(user=user).sort("timestamp").iter_rows():
        predictor.observe(app, time, user)
    assert [each.score for each in predictor.top(5, user)] == pytest.approx(
        [each["score"] for each in expected[user]], abs=1e-3
    )


def test_a_run_is_never_taken_for_another_model(bench, project, capsys):
    bench("--models", "mfu")
    assert main(["predict", str(next(project.glob("out/runs/*"))), "--model", "mru", "--data", "log.csv"]) == 1
    assert "is a run of mfu, not of mru" in capsys.readouterr().err


def test_a_transfer_is_scored_again_when_only_the_other_logs_signals_change(bench, project):
    launches = pl.read_csv("other.csv").with_columns(event=pl.lit("ACTIVITY_RESUMED"))
    notified = launches.with_columns(pl.col("timestamp") - 1, event=pl.lit("NOTIFICATION_INTERRUPTION"))
    stamps = []
    for rows in (launches, launches, pl.concat([launches, notified]).sort("user", "timestamp")):
        rows.write_csv("other.csv")
        bench("--models", "habit", "--set", "epochs=1", "--test-on", "other.csv")
        stamps += [path.stat().st_mtime_ns for path in project.glob("out/runs/*/predictions/*")]
    assert len(stamps) == 3 and stamps[0] == stamps[1] < stamps[2]
