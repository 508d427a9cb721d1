import csv
import html
import re
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from appbench.cli import main
from appbench.reports import print_leaderboard, write_reports
from appbench.results.board import Entry
from appbench.results.leaderboard import Leaderboard
from appbench.results.run import Costs

FORMATS = ("csv", "md", "tex", "html")
NAME = "=a|<b>[red]_c_&"
NOTE = "</script><i>x</i> [link](a.html) [/bold] :smile: 50% \\input{x} $y$\nnext\x1b[2J"


@pytest.fixture
def report(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def report(made):
        leaderboard = Leaderboard.of(made.board())
        write_reports(leaderboard)
        print_leaderboard(leaderboard)
        files = {suffix: (made.folder / f"leaderboard.{suffix}").read_text(encoding="utf-8") for suffix in FORMATS}
        return files | {"terminal": capsys.readouterr().out}

    return report


@pytest.mark.parametrize("finished", [True, False])
def test_every_format_carries_the_caveats(maker, report, finished):
    made = maker(part="val", note="A partial copy.")
    made.entries["broken"] = Entry("failed", "It gave NaN.")
    if finished:
        made.add("model", made.ranks(0.5), costs=None)
    for name, text in report(made).items():
        for words in ("demo (simulated)", "Validation board", "A partial copy.", "broken", "It gave NaN."):
            assert words in text, name


def test_every_format_marks_published_figures(maker, report):
    made = maker(dataset="lsapp", title="lsapp", simulated=False)
    made.add("misapp", made.ranks(0.5))
    for name, text in report(made).items():
        assert "88.63" in text and "under their own protocols" in " ".join(text.split()), name
        assert "Simulated" not in text, name


def test_names_and_notes_stay_text(maker, report):
    made = maker(title=NAME, note=NOTE)
    made.add(NAME, made.ranks(0.5), remark=NOTE, card=NOTE, config={"x": NOTE}, hardware=NAME)
    made.add("mfu", made.ranks(0.9))
    made.entries["@b"] = Entry("failed", "-1+1")
    texts = report(made)

    _, named, failed = csv.DictReader(texts["csv"].splitlines(keepends=True))
    assert (named["model"], named["dataset"], named["note"]) == (f"'{NAME}", f"'{NAME}", NOTE)
    assert (failed["model"], failed["note"]) == ("'@b", "'-1+1") and float(named["lift"]) < 0

    rendered = MarkdownIt().enable("table").render(texts["md"])
    assert f">{html.escape(NAME)}</td>" in rendered and not re.search("<(a|b|i|em|/script)[ >]", rendered)

    assert r"=a\textbar{}\textless{}b\textgreater{}[red]\_c\_\&" in texts["tex"]
    assert r"50\% \textbackslash{}input\{x\} \$y\$ next" in texts["tex"]

    assert texts["html"].count("</script>") == texts["html"].count("<script")
    assert "<i>" not in texts["html"] and "<b>[red]" not in texts["html"]
    assert texts["terminal"].count(NAME) >= 4 and "[/bold] :smile:" in texts["terminal"]
    assert "\x1b" not in texts["terminal"]


@pytest.mark.parametrize("columns", ["40", "80"])
def test_the_terminal_fits_80_columns_and_cuts_nothing(maker, report, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", columns)
    made, long = maker(dataset="lsapp", simulated=False), "Q" * 70
    costs = Costs("CPU", 12345.6, 23456.7, 1, 2, 3, prediction_memory_mb=34567.8)
    made.add("habit-pretrained", *[made.ranks(1.5)] * 2, params=1_234_567_890, train_s=987654.0, costs=costs)
    made.add(long, made.ranks(0.1), made.ranks(0.9), costs=costs)
    made.add("mfu", made.ranks(0.01), costs=costs)
    texts = report(made)
    terminal = texts["terminal"]
    assert max(map(len, terminal.splitlines())) <= 80 and "…" not in terminal
    assert terminal.count("Q") == 2 * len(long) and "habit-pretrained *" in terminal
    assert re.search(r"habit-pretrained +1,234,567,890 +987,654 +300 +12,346 +23,457 +34,568", terminal)
    for row in csv.DictReader(texts["csv"].splitlines()):
        assert all(f"{float(row[name]):.2f}" in terminal for name in ("acc@1", "acc@5", "mrr@5", "lift"))


def test_latex_has_the_layout_of_a_paper(maker, report):
    made = maker(sizes=(100,))
    made.add("first", made.user * 0, made.user * 0)
    made.add("mfu", made.user + 1)
    made.add("third", made.user + 9)
    first, second, third = [line for line in report(made)["tex"].splitlines() if line.startswith("{}")][1:4]
    assert first.startswith(r"{}first & \textbf{100.00}$_{\pm 0.00}$ & ")
    assert second.endswith(r"& \underline{50.00} & +0.00 \\") and third.endswith(r"& 0.00 & $-$50.00 \\")


def test_latex_wraps_long_headings_so_that_the_costs_fit_a_page(maker, report):
    made = maker()
    made.add("first", made.ranks(0.5))
    latex = report(made)["tex"]
    assert r"& ACC@1 &" in latex and r"& \begin{tabular}[b]{@{}r@{}}Train\\{}s\end{tabular} &" in latex


def test_the_command_rebuilds_the_chosen_board(maker, capsys):
    earlier, later = maker(part="val"), maker()
    earlier.add("earlier", earlier.ranks(0.5))
    later.add("later", later.ranks(0.5))
    id, folder = earlier.board().record.id, later.board().folder
    assert main(["report", str(folder)]) == 0
    assert f"--board {id}" in capsys.readouterr().out
    assert "later" in (table := (folder / "leaderboard.csv").read_text()) and "earlier" not in table
    assert main(["report", str(folder), "--board", id]) == 0
    assert all("earlier" in (folder / f"leaderboard.{suffix}").read_text() for suffix in FORMATS)
    assert main(["report", str(folder), "--board", "nope"]) == main(["report", str(folder / "runs")]) == 1
    assert id in (errors := capsys.readouterr().err) and "holds no results" in errors


def test_reporting_needs_no_torch_and_repeats_exactly(maker, report):
    made = maker(sizes=(20,) * 20)
    made.crowd(["mfu", "a", "b", "c", "d"])
    before = report(made)
    script = "import sys, appbench.cli as cli; cli.main(sys.argv[1:]); assert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", script, "report", made.folder], check=True, capture_output=True)
    assert done.stdout.decode().startswith(before["terminal"])
    assert all((made.folder / f"leaderboard.{suffix}").read_text("utf-8") == before[suffix] for suffix in FORMATS)
