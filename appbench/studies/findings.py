"""Conducting a study, and writing what it found."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib

from appbench.reports.html import as_html
from appbench.reports.text import as_csv, as_latex, as_markdown
from appbench.studies.arms import Arm, arrange_arms, requests
from appbench.studies.definition import Study
from appbench.studies.drawings import find_drawing
from appbench.studies.evidence import Evidence
from appbench.studies.exhibit import STYLE, Exhibit
from datamodules.storage import atomic


@dataclass(frozen=True)
class Findings:
    folder: Path
    arms: list[Arm]
    exhibits: dict[str, Exhibit]
    """By the names in the study's `draw`."""


def conduct(study: Study, options: dict[str, Any]) -> Findings:
    asked = requests(study, options)
    arms = [arm for name in asked for arm in arrange_arms(study, name, asked[name])] if study.models else []
    evidence = Evidence(study, next(iter(asked.values())), arms)
    drawings = {name: find_drawing(name, evidence) for name in study.draw}

    out = arms[0].competition.board.folder if arms else Path(evidence.request.out or "results").expanduser()
    findings = Findings(out / "studies" / study.name, arms, {})
    for arm in arms:
        arm.competition.run()
        _write_leaderboard(arm, findings.folder)
    with matplotlib.rc_context(STYLE):
        for name, draw in drawings.items():
            findings.exhibits[name] = draw(evidence)
            findings.exhibits[name].save(findings.folder, name)
    return findings


def _write_leaderboard(arm: Arm, folder: Path) -> None:
    stem = "-".join(["leaderboard", *re.findall(r"\w+", arm.name)])
    for suffix, render in {"csv": as_csv, "md": as_markdown, "tex": as_latex, "html": as_html}.items():
        with atomic(folder / f"{stem}.{suffix}") as scratch:
            scratch.write_text(render(arm.leaderboard), encoding="utf-8", newline="\n")
