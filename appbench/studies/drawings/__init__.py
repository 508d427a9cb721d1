"""What a study can draw, and what each drawing needs."""

from collections.abc import Callable
from importlib import import_module

from appbench.benchmark.imports import import_large
from appbench.studies.arms import Arm
from appbench.studies.context import StudyContext
from appbench.studies.figure import StudyFigure
from datamodules.errors import UserError

Drawing = Callable[[StudyContext], StudyFigure]

_OF_SEVERAL_BOARDS = ("differences", "sweep", "matrix")
DRAWINGS = {
    **dict.fromkeys([*_OF_SEVERAL_BOARDS, "costs", "curves"], "boards"),
    **dict.fromkeys(["path-lengths", "predecessors", "place-gaps"], "data"),
    **dict.fromkeys(["alignment", "perturbation", "graphs"], "inside"),
    **dict.fromkeys(["latency", "convergence"], "streams"),
}
"""The module that has a function of each name. All but `boards` import torch."""


def find_drawing(name: str, context: StudyContext) -> Drawing:
    """Refuses, before any training, a drawing that the study cannot give."""
    if name not in list(DRAWINGS):
        raise UserError(f"There is no drawing {name!r}. Choose from {', '.join(DRAWINGS)}.")
    study, arms, module = context.study, context.arms, DRAWINGS[name]
    if module != "boards":
        import_large("lightning")
    lacks = {
        "models": module != "data" and not arms,
        "a single data option": name not in _OF_SEVERAL_BOARDS and max(len(arms), len(study.data)) > 1,
        "variants or a sweep": name in ("sweep", "place-gaps") and not study.variants,
        "a [simulate] table": name == "convergence" and not study.simulate,
        "two variants of misapp": module == "inside" and not _are_misapp_and_rival(arms),
    }
    for need in filter(lacks.__getitem__, lacks):
        raise UserError(f"To draw {name}, the study {study.name} needs {need}.")
    return getattr(import_module(f"{__name__}.{module}"), name.replace("-", "_"))


def _are_misapp_and_rival(arms: list[Arm]) -> bool:
    from appbench.models.misapp import MISApp

    models = [row.model.code.load() for arm in arms for row in arm.planned.values()]
    return len(models) == 2 and issubclass(models[0], MISApp)
