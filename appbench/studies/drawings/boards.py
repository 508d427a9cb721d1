"""Drawings of a study's rows."""

import numpy as np
import polars as pl
from matplotlib.ticker import MaxNLocator

from appbench.analysis import differences as analysis
from appbench.modeling.ranks import GOAL
from appbench.studies.context import StudyContext
from appbench.studies.figure import StudyFigure, panels

ONSET, LEARNED = 0.9, 0.5  # shares of the best score: of the run, and of the whole study
_SHOWN = ("acc@1", GOAL)
_COLOURS = {"better": "tab:green", "worse": "tab:red", "reference": "black"}
_TESTED = (
    "The gap to the reference is in MRR@5 points, with its uncorrected 95% interval over users. "
    "A tie is a gap that the sign-flip test, Holm-corrected, cannot tell from 0."
)


def _gaps(context: StudyContext) -> pl.DataFrame:
    tables, against = [], context.study.against
    for arm in context.arms:
        named = (row for row in arm.rows if against in (row.label, arm.planned[row.label].model.variant))
        tables.append(
            analysis.differences(arm.rows, next(named, arm.rows[0])).insert_column(0, pl.lit(arm.name).alias("data"))
        )
    return tables[0].drop("data") if len(tables) == 1 else pl.concat(tables)


def differences(context: StudyContext) -> StudyFigure:
    table = _gaps(context)
    figure, (axes,) = panels(height=1.3 + 0.27 * table.height)
    axes.axvline(0, color="lightgrey")
    for y, row in enumerate(table.iter_rows(named=True)):
        colour = _COLOURS.get(row["verdict"], "tab:grey")
        axes.plot([row["low"], row["high"]], [y, y], color=colour)
        axes.plot(row["gap"], y, "o", color=colour)
        axes.text(1.01, y, row["verdict"] or "", color=colour, va="center", transform=axes.get_yaxis_transform())
    names = table.select(pl.concat_str(pl.col("^(data|row)$"), separator=": ")).to_series()
    axes.set(yticks=range(table.height), yticklabels=names, ylim=(table.height - 0.5, -0.5), xlabel="Gap in MRR@5")
    return StudyFigure(table, figure, _TESTED, context.source)


def sweep(context: StudyContext) -> StudyFigure:
    figure, both = panels(2)
    variants = list(context.study.variants)
    for axes, metric in zip(both, _SHOWN, strict=True):
        lines: dict[str, list[tuple[int, float, float]]] = {}
        for arm in context.arms:
            for row in arm.rows:
                model, spread = arm.planned[row.label].model, row.figures.get(f"{metric}_sd", 0)
                point = variants.index(model.variant), row.figures[metric], spread
                lines.setdefault(f"{model.code.name} {arm.name}", []).append(point)
        for name, points in lines.items():
            x, y, spreads = np.array(points).T
            axes.errorbar(x, y, spreads, marker="o", label=name)
        axes.set_xticks(range(len(variants)), variants, rotation=25, ha="right")
        axes.set_ylabel(metric.upper())
    both[0].legend()
    return StudyFigure(
        _gaps(context), figure, f"Bars are one deviation over seeds. In the table: {_TESTED}", context.source
    )


def matrix(context: StudyContext) -> StudyFigure:
    cells = []
    for arm in context.arms:
        for row in arm.rows:
            model, shown = arm.planned[row.label].model, {key: row.figures[key] for key in _SHOWN}
            name = row.label if model.variant else model.code.name  # without where it was trained
            cells.append({"row": name, "data": arm.name, "targets": arm.leaderboard.n_targets, **shown})
    table = pl.DataFrame(cells)
    figure, both = panels(2, height=2.2 + 0.3 * table["row"].n_unique(), sharey=True)
    for axes, metric in zip(both, _SHOWN, strict=True):
        grid = table.pivot("data", index="row", values=metric)
        values = grid.drop("row").to_numpy()
        axes.imshow(values, cmap="Blues", aspect="auto", alpha=0.6)
        for (y, x), value in np.ndenumerate(values):
            axes.text(x, y, "" if np.isnan(value) else f"{value:.2f}", ha="center", va="center")
        axes.set_xticks(range(grid.width - 1), grid.columns[1:], rotation=20, ha="right")
        axes.set(yticks=range(grid.height), yticklabels=grid["row"], title=metric.upper())
    return StudyFigure(table, figure, "Columns with other targets are not tested against each other.", context.source)


def costs(context: StudyContext) -> StudyFigure:
    shown = {"params": "Parameters", "train_s": "Training, s", "latency_p50_ms": "Latency, ms"}
    table = context.arms[0].leaderboard.table().filter(state="done").select("model", "acc@1", *shown)
    figure, every = panels(4, height=1.3 + 0.27 * table.height, sharey=True)
    for axes, (column, heading) in zip(every, {"acc@1": "ACC@1", **shown}.items(), strict=True):
        axes.barh(table["model"], table[column].fill_null(0))
        axes.set_xlabel(heading)
    every[0].invert_yaxis()
    return StudyFigure(table, figure, "The leaderboard has every cost, and the hardware.", context.source)


def curves(context: StudyContext) -> StudyFigure:
    figure, (losses, scores) = panels(2)
    found = []
    for number, row in enumerate(context.arms[0].rows):
        trained = [pl.DataFrame(record.curve) for record in row.records if record.curve]
        for run, curve in enumerate(trained):
            epochs = np.arange(1, curve.height + 1)
            losses.plot(epochs, curve["loss"], ".-", color=f"C{number}")
            scores.plot(epochs, curve[GOAL], ".-", color=f"C{number}", label=None if run else row.label)
            goal = curve[GOAL].to_numpy()
            onset = int(epochs[goal >= ONSET * goal.max()][0])
            found.append((row.label, run, curve.height, onset, goal[0], goal.max()))
    for axes, name in ((losses, "Training loss"), (scores, "Validation MRR@5")):
        axes.set(xlabel="Epoch", ylabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    scores.legend()
    table = pl.DataFrame(found, ["row", "run", "epochs", "onset", "first", "best"], orient="row")
    table = table.with_columns(pl.when(pl.col("best") >= LEARNED * pl.col("best").max()).then("onset"))
    caption = (
        f"The onset is the first epoch with {ONSET:.0%} of the run's best validation MRR@5. "
        f"A run that stays under {LEARNED:.0%} of the study's best has none."
    )
    return StudyFigure(table, figure, caption, context.source)
