"""Every study at a tiny budget, the command's refusals, and the notebooks."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

from appbench.cli import main
from appbench.results.run import Costs
from appbench.studies import Study, definition, figure
from appbench.studies.drawings import DRAWINGS
from appbench.studies.drawings.boards import curves
from datamodules import open_dataset, prepare
from datamodules.datasets.demo import Demo

ROOT = Path(__file__).parents[2]
TINY = {
    "misapp": {"width": 8, "hidden": 8, "layers": 1, "window": 4, "lr": 0.03},
    "stap": {"indices": 8, "width": 20, "head_width": 12, "hidden": 8, "layers": 1},
}


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    """Profiling and the board's own files have tests of their own, and would take most of the time here."""
    monkeypatch.setattr("appbench.benchmark.tasks.measure_costs", lambda *_: Costs("test", 1, 1, 1, 1, 1))
    monkeypatch.setattr("appbench.benchmark.execution.write_reports", lambda *_, **__: None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two small logs. The studies share their runs here."""
    folder = tmp_path_factory.mktemp("studies")
    for seed, name in enumerate(["log.csv", "other.csv"]):
        rows = Demo(users=10, events=1500, seed=seed).read(False).rows
        rows.select("user", "place", app="=$" + pl.col("app").cast(str) + "^$", timestamp="time").write_csv(
            folder / name
        )
    return folder


@pytest.fixture
def study(folder, monkeypatch, capsys):
    """Runs the command on a TOML text, and returns its status and all that it printed."""
    monkeypatch.chdir(folder)

    def run(text, *arguments):
        Path("mine.toml").write_text(text)
        status = main(["study", "mine.toml", "--data", "log.csv", "--out", "mine", *arguments])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("name", Study.names())
def test_every_study_runs(name, folder, monkeypatch):
    study, options = Study.open(name), {"data": folder / "log.csv", "epochs": 1, "out": folder / "out"}
    if study.has_models:
        named = ",".join(study.options["models"])
        models = named if named in TINY else "mfu,stap" if study.transfer else "mfu,misapp"
        options |= {"models": models, "settings": TINY}
    if name == "case-study":  # long enough for the two models to disagree
        options |= {"epochs": 8, "seeds": 2}
    if study.transfer:
        options["test_on"] = folder / "other.csv"
    if study.simulate:
        study = replace(study, simulate={"users": 2, "events": 64})
    if study.simulate or name == "place-gaps":
        del options["data"]
    if name not in ("ablation", "case-study"):  # most of a figure's time goes on its pixels
        monkeypatch.setattr(figure.StudyFigure, "_repr_png_", lambda self: self.figure.draw_without_rendering() or b"")
    findings = study.run(**options)

    for arm in findings.arms:
        assert not any(benchmark.failed for benchmark in arm.benchmarks)
        assert len(arm.rows) == (len(study.variants) or len(models.split(",")))
        for row in arm.rows:
            assert row.records[0].config.items() >= study.variants.get(row.label, {}).items()
    for drawing in study.draw:
        table = pl.read_csv(findings.folder / f"{drawing}.csv")
        assert table.height and ("simulated" in table["source"][0]) == ("data" not in options)
        assert not table.select(pl.any_horizontal(pl.col(pl.String).str.starts_with("=")).any()).item()
        assert (findings.folder / f"{drawing}.png").exists()
    if name == "structure":  # the shared board, too, calls a variant with many settings by its name
        assert "misapp (1-hop 3-layer GCN)" in findings.arms[0].benchmarks[0].leaderboard.board.record.entries
    if name == "case-study":
        everything = findings.exhibits["alignment"].table.row(-1, named=True)
        assert everything["targets"] == 2 * len(findings.arms[0].data.part("test"))
    if study.transfer:
        directions = [arm.name for arm in findings.arms]
        assert directions == ["log to log", "other to log", "log to other", "other to other"]
        summary = pl.read_csv(findings.folder / "summary.csv")
        assert summary["other to log: state"].to_list() == ["done"] * 2 and (findings.folder / "index.html").exists()
        assert [arm.rows[1].figures["trained_on"] for arm in findings.arms] == ["log", "other"] * 2
        assert len({arm.rows[1].records[0].key for arm in findings.arms}) == 2


def test_a_run_that_never_learns_has_no_onset():
    def row(label, *runs):
        recorded = [[{"loss": 1.0, "mrr@5": score} for score in run] for run in runs]
        return SimpleNamespace(label=label, records=[SimpleNamespace(curve=curve) for curve in recorded])

    rows = [row("short", [20, 37, 40], [4, 8, 7]), row("long", [4, 5, 28])]
    table = curves(SimpleNamespace(arms=[SimpleNamespace(rows=rows)], source="made up")).table
    assert table["onset"].to_list() == [2, None, 3]


def test_the_listing_the_docs_and_the_checkout_have_every_study(capsys):
    assert main(["study"]) == 0
    listed, docs = capsys.readouterr().out, (ROOT / "docs/studies.md").read_text()
    assert [line.split()[0] for line in listed.splitlines()] == Study.names()
    assert [name for name in [*Study.names(), *DRAWINGS] if f"`{name}`" not in docs] == []
    assert (ROOT / "benchmarks/studies").resolve() == definition.FOLDER.resolve()


def test_a_study_of_ones_own_shares_runs_with_bench_and_shows_only_its_rows(study):
    assert main(["bench", "--data", "log.csv", "--out", "mine", "--models", "markov,mru", "--set", "order=1"]) == 0
    before = {path: path.stat().st_mtime_ns for path in Path("mine/runs").glob("*/run.json")}
    text = 'models = "markov"\ndraw = ["sweep"]\nagainst = "order=3"\nsweep = {order = [1, 3]}'
    status, printed = study(text, "--set", "markov.order=2")
    assert status == 0 and "reference" in printed
    after = {path: path.stat().st_mtime_ns for path in Path("mine/runs").glob("*/run.json")}
    assert after.items() > before.items() and len(after) == len(before) + 1

    table, board = (pl.read_csv(f"mine/studies/mine/{name}.csv") for name in ("sweep", "leaderboard"))
    scores = dict(board.select("model", "mrr@5").rows())
    assert table["row"].to_list() == sorted(scores) == ["order=1", "order=3"]
    assert table["gap"].to_list() == pytest.approx([scores["order=1"] - scores["order=3"], 0], abs=1e-5)
    assert Path("mine/studies/mine/sweep.png").read_bytes().startswith(b"\x89PNG")


MARKOV = 'models = "markov"\ndraw = ["differences"]\n'


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("draw = [", [], "mine.toml: "),
        ('about = "x"', [], "say what to draw"),
        ('draw = "sweep"', [], "draw must be a list"),
        (MARKOV + "varaints = {}", [], "no key 'varaints'"),
        (MARKOV + "variants = {a = 1}", [], "a must be a table"),
        (MARKOV + "variants = {a = {oder = 1}}", [], "Did you mean 'order'"),
        (MARKOV + "variants = {a = {}, b = {order = 1}}", ["--set", "order=1"], "Drop the variant 'b'"),
        (MARKOV + 'against = "b"\nvariants = {a = {}}', [], "against must name a variant"),
        (MARKOV + 'data = {a = {split = "cold"}}', ["--split", "time"], "decides --split"),
        (MARKOV + "simulate = {users = 2}", [], "decides --data"),
        (MARKOV + "transfer = true", [], "--test-on"),
        ('models = "markov"\ndraw = ["pie"]', [], "no drawing 'pie'"),
        ('models = "markov"\ndraw = ["graphs"]', [], "needs two variants of misapp"),
        ('draw = ["differences"]', [], "needs models"),
        ('draw = ["path-lengths"]', ["--models", "mfu"], "decides --models"),
        ('draw = ["place-gaps"]\nvariants = {a = {}}', [], "expected BaseID"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(study, tmp_path, text, arguments, message):
    status, printed = study(text, *arguments, "--out", str(tmp_path / "out"))
    assert (status, message in printed, (tmp_path / "out").exists()) == (1, True, False), printed


def test_an_unknown_study_gets_a_suggestion(capsys):
    assert main(["study", "ablations"]) == 1
    assert "Did you mean 'ablation'?" in capsys.readouterr().err


def test_place_gaps_need_only_the_poi_file(tmp_path):
    poi = pl.DataFrame(prepare(open_dataset("demo")).poi).cast(int)
    poi.with_row_index("BaseID").write_csv(tmp_path / "base_poi.txt", separator="\t")
    study = replace(Study.open("place-gaps"), variants={"graph": {}})
    table = study.run(data=tmp_path / "base_poi.txt", out=tmp_path).exhibits["place-gaps"].table
    assert table["classes"][0] == 4  # the simulator's kinds of place
    assert table["sim_gap"][0] > 0.5


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks_run_on_demo(path, folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = {}
    for cell in json.loads(path.read_bytes())["cells"]:
        if cell["cell_type"] == "code":
            assert cell["outputs"] == []
            exec("".join(cell["source"]), names)
    assert list(folder.glob("results/**/*.png"))
