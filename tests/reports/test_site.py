"""One site over several boards, snapshots of boards, and comparing two rows."""

import csv
import gzip
import json
import re
import shutil
import tomllib
from dataclasses import asdict
from pathlib import Path
from urllib.parse import urldefrag

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import appbench
from appbench.api import open_leaderboard
from appbench.cli import main
from appbench.reports import tuning, words
from appbench.results.board import Entry
from appbench.results.leaderboard import Leaderboard

pytestmark = pytest.mark.filterwarnings("ignore:.*no readable experiment.toml")


def board(maker, title, skills, **options):
    made = maker(title, title=title, **options)
    for label, skill in skills.items():
        made.add(label, made.ranks(skill))
    return made.board().folder


def run(*arguments):
    return main([str(each) for each in arguments])


def test_mean_ranks_count_only_models_that_finished_everywhere(maker, tmp_path):
    first = board(maker, "one", {"lucky": 0.9, "a": 0.7, "b": 0.4, "c": 0.1})
    second = board(maker, "two", {"b": 0.8, "a": 0.5, "c": 0.5})
    moved = maker("moved", title="two")
    moved.add("c (from one)", moved.ranks(0.5), dataset="one")
    moved.entries["a"] = Entry("not applicable", "Its vocabulary is fixed.")
    assert run("report", first, second, moved.board().folder, "--out", tmp_path / "site") == 0
    table = pl.read_csv(tmp_path / "site/summary.csv")
    assert table.select("model", "mean_rank").rows() == [("b", 2), ("a", 2.25), ("c", 3.25), ("lucky", None)]
    assert table["two, trained on one: state"].to_list() == ["not run", "not applicable", "done", "not run"]
    score = f"{table['two: mrr@5'][0]:.2f}"
    markdown, latex = ((tmp_path / f"site/summary.{suffix}").read_text() for suffix in ("md", "tex"))
    assert re.search(rf"\| b \| 2.00 \| [\d.]+ \| \*\*{score}\*\*\\\* \| - \|", markdown)
    assert rf"\textbf{{{score}}}$^{{*}}$" in latex
    assert all("Simulated data" in text for text in (markdown, latex))


def test_every_link_of_a_site_leads_somewhere_whatever_the_names(maker, tmp_path):
    labels = ["../up", "UP", "up", "<b>", "日本", "x" * 300]
    folders = [board(maker, title, dict.fromkeys(labels, 0.5)) for title in ("=a<i>", "=A<i>")]
    appbench.site(folders, site := tmp_path / "site")
    pages = list(site.rglob("*.html"))
    assert len(pages) == 1 + 2 + len(labels)
    for page in pages:
        text = page.read_text()
        assert "<i>" not in text and str(tmp_path) not in text
        for address, anchor in map(urldefrag, re.findall(r'(?:href|src)="(?!data:)([^"]*)"', text)):
            assert (page.parent / address).is_file() if address else f'id="{anchor}"' in text
    assert next(csv.reader((site / "summary.csv").read_text().splitlines()))[3] == "'=a<i>: rank"


def test_a_site_drops_its_own_old_pages_and_no_others(maker, tmp_path):
    appbench.site(board(maker, "private", {"old": 0.5}), site := tmp_path / "site")
    (site / "board/notes.html").write_text("mine")
    appbench.site(board(maker, "public", {"new": 0.5}), site)
    assert {path.stem for path in site.glob("*/*.html")} == {"notes", "public", "new"}


def test_a_site_can_take_every_board_of_a_folder(maker, tmp_path, capsys):
    for part in ("val", "test"):
        made = maker(part=part)
        made.add("a", made.ranks(0.5))
        made.board()
    assert appbench.site(tmp_path, tmp_path / "site", board="all")["boards"].item() == 2
    assert appbench.site([tmp_path, tmp_path / "."], tmp_path / "site")["boards"].item() == 1
    assert run("report", tmp_path, tmp_path) == 1 and "--out SITE" in capsys.readouterr().err


def test_compare_gives_the_paired_gap(maker, capsys):
    made = maker(sizes=(1,) * 10)
    made.add("best", np.zeros(10, int))
    made.add("worse", (np.arange(10) < 6).astype(int))
    made.entries["broken"] = Entry("failed", "It gave NaN.")
    folder = made.board().folder
    assert run("compare", folder, "worse", "best", "--json") == 0
    found = json.loads(capsys.readouterr().out)
    assert [found[key] for key in ("gap", "p", "users_for_a", "users_for_b")] == [-30, 2 / 2**6, 0, 6]
    assert found["low"] < -30 < found["high"] < 0 and found["metrics"]["acc@1"] == -60
    assert asdict(appbench.compare(folder, "best", "worse").swapped()).items() <= found.items()
    assert appbench.compare(folder, "best", "best").p == 1

    assert run("compare", folder, "worse", "best") == 0
    assert "best is 30.00 MRR@5 points ahead of worse" in (text := capsys.readouterr().out) and "Simulated" in text
    assert run("compare", folder, "best", "wrose") == run("compare", folder, "best", "broken") == 1
    assert "Did you mean 'worse'?" in (errors := capsys.readouterr().err) and "It gave NaN." in errors


def test_compare_makes_no_test_on_nine_users(maker):
    pair = appbench.compare(board(maker, "few", {"a": 0.9, "b": 0.1}, sizes=(50,) * 9), "a", "b")
    assert pair.gap > 0 and pair.low is pair.high is pair.p is None


def test_only_settings_that_moved_the_score_mattered(maker):
    made, random = maker(), np.random.default_rng(0)
    configs = [{"lr": n / 100, "noise": random.random(), "cut": "ab"[n % 2], "fixed": 1} for n in range(30)]
    trials = [{"config": c, "validation": {"mrr@5": 20 * (c["cut"] == "b") - 100 * c["lr"]}} for c in configs]
    made.add("model", made.ranks(0.5), trials=trials, config=configs[1])
    (row,) = Leaderboard.of(made.board()).rows
    assert (tuning.gain(row), tuning.mattered(row)) == (19, ["cut = b", "lower lr"])
    assert tuning.changes(row).keys() == {"lr", "noise", "cut"}


def test_settings_are_short_and_typed_ones_stay_whole():
    values = [0.0012345678901234567, 12345.0, 1e-5, True, [0.1 + 0.2, 8], "/home/ann/w.pt"]
    assert list(map(words.setting, values)) == ["0.00123", "12345", "1e-05", "true", "[0.3, 8]", "w.pt"]


def test_a_snapshot_is_small_and_gives_the_same_reports_with_no_run_folder(maker, tmp_path):
    made = maker("results", sizes=(20,) * 40)
    made.crowd(["mfu", *(f"model {n}" for n in range(24))], seeds=2)
    made.entries["broken"] = Entry("failed", "No /home/ann/w.pt here.")
    folder, kept = made.board().folder, tmp_path / "kept"
    expected, pair = appbench.report(folder), appbench.compare(folder, "mfu", "model 7")
    assert run("snapshot", folder, "--out", kept) == 0
    stored = (kept / "snapshot.json.gz").read_bytes()
    assert len(stored) < 50_000 and b"/ann/" not in gzip.decompress(stored)
    markdown = (folder / "leaderboard.md").read_text().replace("/home/ann/", "")
    shutil.rmtree(folder)
    assert_frame_equal(appbench.report(kept).head(-1), expected.head(-1), abs_tol=1e-5)
    assert (kept / "leaderboard.md").read_text() == markdown
    assert appbench.compare(kept, "mfu", "model 7").low == pytest.approx(pair.low)
    assert run("snapshot", kept, "--out", tmp_path / "again") == 0
    assert (tmp_path / "again/snapshot.json.gz").read_bytes() == stored


def test_a_snapshot_of_a_real_run_names_no_app_user_or_folder(tmp_path, capsys):
    apps, users = np.random.default_rng(0).choice(["com.diary", "com.bank", "com.chat"], 600), ["ann-lee", "bob-roe"]
    (log := tmp_path / "private folder/log.csv").parent.mkdir()
    pl.DataFrame({"user": users * 300, "timestamp": 1_700_000_000 + 400 * np.arange(600), "app": apps}).write_csv(log)
    for model, ignored in {"mru": "com.dating|com.casino", "markov": "com.dating"}.items():
        reading = {"ignore_apps": ignored, "only_apps": "com.diary|com.bank|com.chat"}
        appbench.bench(data=log, reading=reading, models=model, out=tmp_path / "out")
    appbench.snapshot(tmp_path / "out", kept := tmp_path / "kept")
    experiment = (kept / "experiment.toml").read_text()
    assert tomllib.loads(experiment)["data"] == "log.csv"
    appbench.site(tmp_path / "out", tmp_path / "site")
    texts = [experiment, gzip.decompress((kept / "snapshot.json.gz").read_bytes()).decode()]
    texts += [page.read_text() for page in (tmp_path / "site").rglob("*.html")]
    assert not re.search(r"com\.(diary|bank|chat|dating|casino)|ann-lee|bob-roe|private folder", "".join(texts))
    shutil.copy(log, kept)
    again = "study", kept / "experiment.toml", "--out", tmp_path / "new"
    assert run(*again) == 1
    assert "Give --ignore-apps and --only-apps" in capsys.readouterr().err
    assert run(*again, "--ignore-apps", "com.dating", "--only-apps", "^com") == 0
    assert list(appbench.report(tmp_path / "new")["mrr@5"]) == pytest.approx(list(appbench.report(kept)["mrr@5"]))


def test_a_snapshot_that_cannot_serve_says_why(maker, tmp_path, capsys):
    folder, kept = board(maker, "one", {"a": 0.5}), tmp_path / "kept"
    (folder / "experiment.toml").write_text("cut [")
    with pytest.warns(match="none is copied"):
        appbench.snapshot(folder, kept)
    path = kept / "snapshot.json.gz"

    def refusal(*arguments):
        assert run(*arguments) == 1
        return capsys.readouterr().err

    assert "a folder of its own" in refusal("snapshot", folder, "--out", folder)
    assert "no predictions" in refusal("report", kept, "--metrics", "ndcg@10")
    assert "has no board" in refusal("report", kept, "--board", "other")
    path.write_bytes(path.read_bytes()[:100])
    assert "is damaged" in refusal("report", kept)
    path.write_bytes(gzip.compress(b'{"format": 99}'))
    assert "Upgrade appbench" in refusal("report", kept)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("benchmarks/boards/*/snapshot.json.gz")), ids=lambda p: p.parent.name
)
def test_our_own_snapshots_open(path):
    assert open_leaderboard(path.parent).rows and path.with_name("experiment.toml").exists()
