"""Conducting a study, and writing what it found."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib

from appbench.benchmark.model_cache import planning_together
from appbench.reports import write_reports
from appbench.reports.site import write_site
from appbench.reports.summary import Summary
from appbench.studies.arms import Arm, plan_arms, requests
from appbench.studies.context import StudyContext
from appbench.studies.definition import Definition
from appbench.studies.drawings import find_drawing
from appbench.studies.figure import STYLE, StudyFigure


@dataclass(frozen=True)
class Findings:
    folder: Path
    arms: list[Arm]
    exhibits: dict[str, StudyFigure]
    """By the names in the study's `draw`."""


def conduct(study: Definition, options: dict[str, Any]) -> Findings:
    asked = requests(study, options)
    with planning_together():
        arms = [arm for name in asked for arm in plan_arms(study, name, asked[name])] if study.has_models else []
    context = StudyContext(study, next(iter(asked.values()))[0], arms)
    drawings = {name: find_drawing(name, context) for name in study.draw}

    out = arms[0].plans[0].out if arms else Path(context.request.out or "results").expanduser()
    findings = Findings(out / "studies" / study.name, arms, {})
    for arm in arms:
        arm.run()
        if not study.draw:  # it is a board, and nothing more
            continue
        stem = "-".join(["leaderboard", *re.findall(r"\w+", arm.name)])
        write_reports(arm.leaderboard, findings.folder / stem)
    if len(arms) > 1:
        write_site(Summary.of([arm.leaderboard for arm in arms], [arm.name for arm in arms]), findings.folder)
    with matplotlib.rc_context(STYLE):
        for name, draw in drawings.items():
            findings.exhibits[name] = draw(context)
            findings.exhibits[name].save(findings.folder, name)
    return findings
