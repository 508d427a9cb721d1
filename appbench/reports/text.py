"""The leaderboard as CSV, Markdown and LaTeX."""

import re
import textwrap
from collections.abc import Iterable

import polars as pl

from appbench.reports import tables
from appbench.reports.tables import Cell, Column, Table, one_line
from appbench.results.leaderboard import Leaderboard

LATEX_HEADER = r"% Needs \usepackage{booktabs}."
LATEX_PLACES = "The best is bold and the second best underlined."
LATEX_HEADING_WIDTH = 6
"""Letters. A longer heading over a column of figures is wrapped, so that the table fits a page."""


def as_csv(leaderboard: Leaderboard) -> str:
    return spreadsheet_text(leaderboard.table())


def spreadsheet_text(table: pl.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    formula = r"^(\s*[=+\-@])"
    table = table.with_columns(pl.col(pl.String).str.replace(formula, "'${1}"), pl.col(pl.Float64).round(6))
    return table.rename(lambda name: re.sub(formula, r"'\1", name)).write_csv(float_scientific=False)


def as_markdown(leaderboard: Leaderboard) -> str:
    blocks = [f"# {_markdown(tables.board_title(leaderboard))}", tables.scope(leaderboard)]
    blocks += [f"> {_markdown(caveat)}" for caveat in leaderboard.caveats]
    if leaderboard.rows:
        shown = [tables.accuracy(leaderboard), *tables.further_metrics(leaderboard)]
        shown += [build(leaderboard) for build in (tables.costs, tables.inputs, tables.breakdowns)]
        shown += tables.by_day(leaderboard) + tables.calibration(leaderboard)
        for table in shown + tables.published(leaderboard):
            blocks.append(markdown_table(table))
    if notes := tables.notes(leaderboard):
        blocks += ["## Notes", markdown_list(f"{labels}: {note}" for labels, note in notes)]
    return "\n\n".join(blocks) + "\n"


def markdown_table(table: Table) -> str:
    def cell(cell: Cell) -> str:
        text = _markdown(cell.text) if cell.value is None else cell.text
        spread = f" ± {cell.spread}" if cell.spread else ""
        return (f"**{text}**" if cell.place == 1 else text) + _markdown(cell.mark) + spread

    lines: list[Iterable[str]] = [[_markdown(column.heading) for column in table.columns]]
    lines += [["---:" if column.numeric else ":---" for column in table.columns]]
    lines += [map(cell, cells) for cells in table.rows]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return f"## {table.title}\n\n{grid}\n\n{_markdown(table.caption)}"


def markdown_list(items: Iterable[str]) -> str:
    return "\n".join(f"- {_markdown(item)}" for item in items)


def _markdown(text: str) -> str:
    """Escapes inline markup, what would be made a link, and what would start a heading or a list."""
    markup = r"[\\`*_\[\]<>|~&$#]|:(?=//)|(?<=www)\.|^[-+](?=.)|(?<=\d)[.)](?= )"
    return re.sub(markup, r"\\\g<0>", one_line(text))


def as_latex(leaderboard: Leaderboard) -> str:
    """Floats to `\\input`, each captioned with what data it is from."""
    data = leaderboard.board.record.data
    source = " ".join([f"{tables.board_title(leaderboard)}.", tables.scope(leaderboard), *leaderboard.caveats])
    notes = " ".join(f"{labels}: {note}" for labels, note in tables.notes(leaderboard))
    blocks = [LATEX_HEADER]
    if leaderboard.rows:
        blocks.append(latex_table(tables.accuracy(leaderboard), source, f"{LATEX_PLACES} {notes}"))
        blocks += [latex_table(table, source) for table in tables.further_metrics(leaderboard)]
        blocks.append(latex_table(tables.costs(leaderboard), source))
        blocks += [latex_table(t, f"{data['title']}, {data['split']} split.") for t in tables.published(leaderboard)]
    else:
        blocks.append(_latex(f"{source} {notes}"))
    return "\n\n".join(blocks) + "\n"


def latex_table(table: Table, source: str, notes: str = "") -> str:
    def cell(cell: Cell) -> str:
        text = _latex(cell.text) if cell.value is None else re.sub("^-", "$-$", re.sub(r"\b-", "--", cell.text))
        text = {1: rf"\textbf{{{text}}}", 2: rf"\underline{{{text}}}"}.get(cell.place, text)
        text += f"$^{{{cell.mark}}}$" if cell.mark else ""
        return text + (rf"$_{{\pm {cell.spread}}}$" if cell.spread else "")

    def heading(column: Column) -> str:
        lines = textwrap.wrap(column.heading, LATEX_HEADING_WIDTH, break_long_words=False, break_on_hyphens=False)
        if len(lines) < 2 or not column.numeric:
            return _latex(column.heading)
        return r"\begin{tabular}[b]{@{}r@{}}" + r"\\{}".join(map(_latex, lines)) + r"\end{tabular}"

    def line(cells: Iterable[str]) -> str:
        return "{}" + " & ".join(cells) + r" \\"  # the braces keep a leading [ or * from the command before

    return "\n".join([
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{table.title} on {_latex(source)}}}",
        rf"\begin{{tabular}}{{{''.join('r' if column.numeric else 'l' for column in table.columns)}}}",
        r"\toprule",
        line(map(heading, table.columns)),
        r"\midrule",
        *(line(map(cell, cells)) for cells in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        rf"\par\smallskip\parbox{{\linewidth}}{{{_latex(f'{table.caption} {notes}')}}}",
        r"\end{table*}",
    ])  # fmt: skip


_LATEX = str.maketrans(
    {letter: "\\" + letter for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)


def _latex(text: str) -> str:
    return one_line(text).translate(_LATEX)
