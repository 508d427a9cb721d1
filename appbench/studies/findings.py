"""Conducting a study, and writing what it found."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib

from appbench.reports import write_reports
from appbench.studies.arms import Arm, arrange_arms, requests
from appbench.studies.definition import Study
from appbench.studies.drawings import find_drawing
from appbench.studies.evidence import Evidence
from appbench.studies.exhibit import STYLE, Exhibit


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
        stem = "-".join(["leaderboard", *re.findall(r"\w+", arm.name)])
        write_reports(arm.leaderboard, findings.folder / stem)
    with matplotlib.rc_context(STYLE):
        for name, draw in drawings.items():
            findings.exhibits[name] = draw(evidence)
            findings.exhibits[name].save(findings.folder, name)
    return findings
