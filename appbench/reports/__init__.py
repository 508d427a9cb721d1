"""A leaderboard in every format. Nothing here needs torch."""

from appbench.reports.html import as_html
from appbench.reports.terminal import print_leaderboard
from appbench.reports.text import as_csv, as_latex, as_markdown
from appbench.results.leaderboard import Leaderboard
from datamodules.storage import atomic

__all__ = ["print_leaderboard", "write_reports"]


def write_reports(leaderboard: Leaderboard) -> None:
    """Write `leaderboard.csv`, `.md`, `.tex` and `.html` into the board's folder, each whole or not at all."""
    for suffix, render in {"csv": as_csv, "md": as_markdown, "tex": as_latex, "html": as_html}.items():
        with atomic(leaderboard.board.folder / f"leaderboard.{suffix}") as scratch:
            scratch.write_text(render(leaderboard), encoding="utf-8", newline="\n")
