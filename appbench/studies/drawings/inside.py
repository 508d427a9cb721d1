"""Drawings of what a trained MISApp attends to. The study's first row is the model, and its second the rival."""

from typing import cast

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from appbench.analysis import hops
from appbench.analysis.hops import Inspection
from appbench.models.misapp import MISApp
from appbench.reports.tables import one_line
from appbench.studies.context import StudyContext
from appbench.studies.figure import StudyFigure, panels
from datamodules.errors import UserError

_TAU_RANGES = {"<.5": (-2, 0.5), ".5-.8": (0.5, 0.8), ".8-.9": (0.8, 0.9), ".9-1": (0.9, 2)}  # table VII's
_SAMPLE = "Rescued: up to 50 targets that the model gets right and its rival wrong, with the most probability gained."
_POOLED = "Each seed has its own sample, and the seeds are pooled."


def _seeds(context: StudyContext) -> range:
    return range(min(len(row.entry.runs) for row in context.arms[0].rows))


def _inspect(context: StudyContext, seed: int = 0, everything: bool = False) -> Inspection:
    models = cast(list[MISApp], list(context.arms[0].models_of(seed).values()))
    if len(models) < 2:
        raise UserError("One of the two variants failed; the board says why.")
    part = context.data.part(context.request.eval)
    chosen = part if everything else hops.rescued(models[0], models[1], part)
    if not len(chosen):
        raise UserError("The model gets no target right that its rival gets wrong. Train for longer, or on more data.")
    return Inspection.of(models[0], context.data, chosen)


def alignment(context: StudyContext) -> StudyFigure:
    figure, both = panels(2, sharey=True)
    tau, rows = pl.col("tau"), []
    for axes, name in zip(both, ("rescued", "all"), strict=True):
        every = pl.concat(hops.alignment(_inspect(context, seed, everything=name == "all")) for seed in _seeds(context))
        ranked = every.drop_nulls("tau")
        shares = {text: tau.is_between(*ends, closed="left").sum() for text, ends in _TAU_RANGES.items()}
        sizes = {"sample": pl.lit(name), "targets": pl.lit(every.height), "ranked": pl.len()}
        means = {column: pl.col(column).cast(float).mean() for column in ("spread", "tau", "agrees", "chance")}
        rows.append(ranked.select(**sizes, **means, **shares))
        counts = ranked["tau"].round(2).value_counts()
        axes.bar(counts["tau"], 100 * counts["count"].to_numpy() / max(1, ranked.height), 0.12)
        axes.set_xticks([-1, -0.5, 0, 0.5, 1])
        axes.set(xlabel="Kendall's tau of hop weights and PMI", xlim=(-1.1, 1.1), title=f"{name} ({ranked.height:,})")
    both[0].set_ylabel("% of ranked targets")
    caption = (
        f"{_SAMPLE} {_POOLED} Ranked: those whose graphs differ in PMI. Spread: the largest weight less the smallest. "
        "Agrees: the heaviest graph has the highest PMI."
    )
    return StudyFigure(pl.concat(rows), figure, caption, context.source)


def perturbation(context: StudyContext) -> StudyFigure:
    samples = pl.concat(hops.perturbation(_inspect(context, seed)) for seed in _seeds(context))
    figure, both = panels(2, sharey=True)
    for axes, ((name,), group) in zip(both, samples.group_by("replaced", maintain_order=True), strict=False):
        axes.plot([0, 1], [0, 1], color="lightgrey")
        for right, text in {True: "still first", False: "flipped"}.items():
            shown = group.filter(right=right)
            axes.scatter(shown["before"], shown["after"], s=14, label=text)
        axes.set(xlabel="The target's probability before", title=f"The {name} app replaced")
        axes.legend()
    both[0].set_ylabel("After")
    table = samples.group_by("replaced", maintain_order=True).agg(
        pl.len().alias("targets"), pl.col("is_target", "before", "after").mean(), flipped=1 - pl.col("right").mean()
    )
    caption = (
        f"{_SAMPLE} {_POOLED} Relevance is PMI with the target, whose own app may be the one replaced (is_target)."
    )
    return StudyFigure(table, figure, caption, context.source)


def graphs(context: StudyContext) -> StudyFigure:
    seen = _inspect(context)
    windows = zip(seen.windows.app, seen.windows.mask, strict=True)
    names = {
        "window": [" > ".join(seen.names(apps[mask])) for apps, mask in windows],
        "target": seen.names(seen.target),
    }
    table = pl.DataFrame(names).hstack(hops.alignment(seen).drop("spread", "agrees", "chance"))
    fullest = int(seen.edges.sum((1, 2, 3)).argmax())
    figure = draw_graphs(seen, fullest)
    caption = f"{_SAMPLE} Drawn: the one with the most edges. A node's area grows with the attention on it."
    return StudyFigure(table, figure, caption, context.source, is_summary=False)


def draw_graphs(seen: Inspection, index: int = 0) -> Figure:
    """One prediction's graphs, with their weights. Apps go by letter, in order of first use."""
    window = seen.windows.app[index, seen.windows.mask[index]].tolist()
    apps = list(dict.fromkeys(window))
    nodes = [seen.windows.app[index].tolist().index(app) for app in apps]
    letters = {
        app: chr(ord("A") + number) for number, app in enumerate(dict.fromkeys([*apps, int(seen.target[index])]))
    }
    angles = np.linspace(0, 2 * np.pi, len(nodes), endpoint=False)
    spots = np.stack([np.sin(angles), np.cos(angles)], 1)

    numbers = seen.model.config.hop_numbers
    figure, (*every, key) = panels(len(numbers) + 1)
    for graph, (axes, hop) in enumerate(zip(every, numbers, strict=True)):
        areas = 120 + 700 * seen.node_weights[index, graph, nodes].numpy()
        axes.scatter(spots[:, 0], spots[:, 1], areas, "lightsteelblue")
        for app, spot in zip(apps, spots, strict=True):
            axes.annotate(letters[app], spot, ha="center", va="center")
        for source, target in seen.edges[index, graph][nodes][:, nodes].nonzero().tolist():
            shrink = {"shrinkA": areas[source] ** 0.5 / 2, "shrinkB": areas[target] ** 0.5 / 2}
            axes.annotate("", spots[target], spots[source], arrowprops={"arrowstyle": "->", "color": "grey", **shrink})
        title = f"{hop}-hop\nweight {seen.hop_weights[index, graph]:.2f}, PMI {seen.relevance[index, graph]:.2f}"
        axes.set(title=title, xlim=(-1.35, 1.35), ylim=(-1.35, 1.35), aspect=1)
    legend = [f"{letter}  {one_line(seen.data.log.apps[app])[-34:]}" for app, letter in letters.items()]
    key.text(0, 0.5, "\n".join(legend), va="center", size=7)
    for axes in figure.axes:
        axes.set_axis_off()
    figure.suptitle(f"{' '.join(letters[app] for app in window)}, then {letters[int(seen.target[index])]}")
    return figure
