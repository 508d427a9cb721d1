import json
import subprocess
import sys
from pathlib import Path

import pytest

import appbench
from appbench.cli import main
from appbench.results.board import Board
from baselines.mfu import MFU

MINE = "my_model.py:MyModel"
FIGURES = "acc@1 acc@3 acc@5 mrr@3 mrr@5 n_train n_test params train_s latency_p50_ms latency_p95_ms peak_memory_mb"


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def test_a_users_model_gets_a_full_row_and_joins_yesterdays_board(bench, project):
    bench("--models", "markov")
    rows = bench("--models", MINE)
    assert rows.keys() == {"markov", MINE}
    assert all(rows[MINE][figure] > 0 for figure in FIGURES.split())
    assert (rows[MINE]["n_train"], rows[MINE]["n_test"]) == (1040, 300)
    assert rows["markov"]["acc@1"] > 85
    assert {path.suffix for path in project.glob("out/leaderboard.*")} == {".csv", ".md", ".tex", ".html"}


def test_only_what_changed_is_run_again(bench, stamps):
    models = "--models", f"mfu,{MINE}"
    rows, before = bench(*models), stamps()
    edit("my_model.py", "One hidden layer", "A single hidden layer")
    assert (bench(*models), stamps()) == (rows, before)

    edit("my_model.py", "nn.Tanh()", "nn.ReLU()")
    bench(*models)
    assert [name.split("-")[0] for name, _ in stamps().items() - before.items()] == ["runs/MyModel"]

    before = stamps()
    edit("log.csv", "app 03", "app 04")
    bench(*models)
    assert len(stamps().items() - before.items()) == 2


def test_editing_a_file_that_a_model_imports_runs_it_again(bench, stamps):
    Path("neighbour_of_my_model.py").write_text("SCALE = 1\n")
    edit("my_model.py", "from torch", "import neighbour_of_my_model\nfrom torch")
    bench("--models", MINE)
    Path("neighbour_of_my_model.py").write_text("SCALE = 2\n")
    bench("--models", MINE)
    assert len(stamps()) == 2


def test_an_import_inside_a_function_counts_whether_or_not_it_has_run(bench, stamps):
    Path("late_neighbour.py").write_text("SCALE = 1\n")
    edit("my_model.py", "        return self.apps", "        import late_neighbour\n        return self.apps")
    bench("--models", MINE)
    bench("--models", MINE)
    assert len(stamps()) == 1
    Path("late_neighbour.py").write_text("SCALE = 2\n")
    bench("--models", MINE)
    assert len(stamps()) == 2


def test_runs_on_other_targets_never_share_a_table(bench):
    bench("--models", "mfu")
    assert bench("--models", "mru", "--split", "time").keys() == {"mru"}
    assert bench("--models", "switchback").keys() == {"mfu", "switchback"}


def test_a_validation_board_leaves_test_alone_and_its_weights_serve_later(bench, stamps, project):
    assert bench("--models", MINE, "--eval", "val")[MINE]["n_test"] == 150
    assert len(list(project.glob("out/runs/*/predictions/*"))) == 1
    before = stamps()
    assert bench("--models", MINE)[MINE]["n_test"] == 300
    assert stamps() == before


def test_seeds_and_folds_are_pooled(bench, project):
    row = bench("--models", MINE, "--split", "cold", "--folds", "3", "--seeds", "2")[MINE]
    assert row["n_test"] == 3 * 149
    board = Board.open(project / "out")
    runs = board.runs(board.record.entries[MINE])
    assert [[(run.record.seed, run.record.fold) for run in folds] for folds in runs] == [
        [(seed, fold) for fold in range(3)] for seed in range(2)
    ]
    assert runs[0][0].record.curve != runs[1][0].record.curve


def test_transfer_scores_the_other_log_and_sets_fixed_vocabularies_aside(bench, project):
    there = bench("--models", "markov", "--data", "other.csv")["markov"]
    rows = bench("--models", f"markov,{MINE}", "--test-on", "other.csv")
    assert rows["markov"] == there
    assert Board.open(project / "out").record.entries[f"{MINE} (from log)"].state == "not applicable"


@pytest.mark.parametrize("options", ["--set shuffle=false", "--set shuffle=[true,false] --trials 2"])
def test_a_setting_that_fixes_the_vocabulary_stops_a_transfer_before_training(bench, project, options):
    (row,) = bench("--models", "stap", "--test-on", "other.csv", *options.split()).values()
    assert (row["state"], row["note"]) == ("not applicable", "It has a fixed vocabulary, so it cannot transfer.")
    assert not list(project.glob("out/*/*/run.json"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  # [targets, apps]", "[:, :-1]", "must return floats of shape [targets, apps]"),
        ("  # [targets, apps]", " * float('nan')", "NaN"),
        ("batch.app)", "batch.apps)", "no column 'apps' (my_model.py, line"),
        ("from torch import", "from torch imprt", "SyntaxError"),
    ],
)
def test_a_broken_model_is_shown_and_the_rest_still_run(bench, project, old, new, message):
    edit("my_model.py", old, new)
    assert bench("--models", f"{MINE},mfu", status=1)["mfu"]["acc@1"] > 0
    entry = Board.open(project / "out").record.entries[MINE]
    assert entry.state == "failed"
    assert message in entry.note


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--models markof", "Did you mean 'markov'?"),
        ("--models my_model.py", "my_model.py:Name"),
        ("--models my_model.py:Nope", "defines no 'Nope'"),
        (f"--models {MINE} --set MyModel.widht=3", "Did you mean 'width'?"),
        (f"--models {MINE} --set width=wide", "should be a valid integer"),
        (f"--models {MINE} --set lr={{low=1,high=0.1}}", "A range for lr"),
        (f"--models {MINE} --set width=[8,16]", "Add --trials"),
        ("--models misapp --set dropout=1.5", "The setting dropout"),
        ("--models markov --set order=1 --set order.x=2", "both as a setting and as a model"),
        ("--models markov --set order.x=2 --set order=1", "both as a setting and as a model"),
        ("--models mfu --metrics macro-f2", "Did you mean 'macro-f1'?"),
        ("--models Mine=rules", "is a set of models"),
        ("--models A=mfu,A=mru", "both be called A"),
        ("--models mfu --set lr=0.1", "None of the models has a setting 'lr'"),
        ("--models mfu --set markof.order=1", "not a model"),
        ("--models mfu --settings absent.toml", "absent.toml"),
        ("--models mfu --data absent.csv", "absent.csv"),
        ("--models mfu --folds 2", "--split cold"),
        ("--models mfu --seeds 0", "at least 1"),
        ("--models mfu --device cuda:9", "no device 'cuda:9'"),
        ("--models mfu --min-history 500", "no training targets"),
        ("--models mfu --test-on log.csv", "being trained on"),
    ],
)
def test_a_mistake_gets_a_short_message_and_writes_nothing(bench, capsys, project, arguments, message):
    bench(*arguments.split(), status=1)
    error = capsys.readouterr().err
    assert message in error
    assert len(error.splitlines()) <= 2
    assert not (project / "out").exists()


def test_the_python_api_returns_the_table(project):
    import polars as pl

    table = appbench.bench(data=pl.read_csv("log.csv"), protocol="launch", models=["markov", "mru"], out="out")
    assert table["model"].to_list() == ["markov", "mru"]


@pytest.mark.parametrize("models", [dict, ["rules", MFU.Config], [Path("my_model.py")]])
def test_the_python_api_says_how_to_give_a_model(models):
    with pytest.raises(appbench.UserError, match=r"file\.py:Class"):
        appbench.bench(models=models)


def test_data_as_json_and_no_torch(project):
    script = "import sys, appbench.cli; appbench.cli.main(['data', '--json']); assert 'torch' not in sys.modules"
    summary = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert summary["simulated"]
    assert 0 < summary["val"] < summary["test"] < summary["train"] < summary["events"]


@pytest.mark.parametrize("dataset", ["lsapp", "tsinghua"])
def test_generated_raw_files_go_through_data_and_bench_labelled_as_simulated(project, capsys, dataset):
    from datamodules import simulator

    getattr(simulator, f"write_{dataset}")(project / "raw", rows=30_000)
    options = ["--dataset", dataset, "--data", "raw", "--protocol", "launch"]
    assert main(["data", *options]) == 0
    assert "mru ACC@3" in capsys.readouterr().out
    assert main(["bench", *options, "--models", "switchback", "--out", "out"]) == 0
    assert "simulated" in capsys.readouterr().out
    assert all("simulated" in path.read_text().lower() for path in project.glob("out/leaderboard.*"))


def test_models_lists_names_and_shows_a_card(capsys):
    assert main(["models", "markov"]) == 0
    assert "0.5 to 32.0 (log)" in capsys.readouterr().out
    assert main(["models"]) == 0
    assert "Most frequently used" in capsys.readouterr().out


def test_mixed_precision_is_a_run_of_its_own_and_the_board_says_so(bench, stamps):
    plain = bench("--models", f"mfu,{MINE}")
    mixed = bench("--models", f"mfu,{MINE}", "--mixed-precision")
    assert sorted(name.split("-")[0] for name in stamps()) == ["runs/MyModel", "runs/MyModel", "runs/mfu"]
    assert "Trained with mixed precision." in Path("out/leaderboard.md").read_text()
    assert mixed[f"{MINE} (mixed precision)"]["mrr@5"] == pytest.approx(plain[MINE]["mrr@5"], abs=5)
