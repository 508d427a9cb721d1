"""The account of every row: kept, counted out, or refused with its place in the file."""

from bisect import bisect_right

import polars as pl

from datamodules.datasets.own_log.tables import Table
from datamodules.errors import UserError


class Ledger:
    """Rows know their place through `row`, their index among all the rows of all the tables."""

    def __init__(self, skip_bad_rows: bool) -> None:
        self.skip_bad_rows = skip_bad_rows
        self.steps: list[tuple[str, int]] = []
        self._tables: list[Table] = []
        self._starts: list[int] = []

    def enter(self, table: Table, start: int) -> None:
        """Note that the table's row 0 has the index `start`."""
        self._tables.append(table)
        self._starts.append(start)

    def count(self, rows: pl.DataFrame, step: str) -> pl.DataFrame:
        self.steps.append((step, rows.height))
        return rows

    def drop(self, rows: pl.DataFrame, unwanted: pl.Expr, step: str) -> pl.DataFrame:
        """Leave rows out, as a step of its own if there are any."""
        return self.count(rows.filter(~unwanted), step) if rows.select(unwanted.any()).item() else rows

    def refuse(self, rows: pl.DataFrame, bad: pl.Expr, fault: str, fix: str, show: str | None = None) -> pl.DataFrame:
        """Stop at the first bad row, quoting its column `show`, or count all of them out if the user asked for that."""
        found = rows.filter(bad)
        if found.is_empty():
            return rows
        which = bisect_right(self._starts, found["row"][0]) - 1
        table = self._tables[which]
        where = f"{table.name}, {table.locate(found['row'][0] - self._starts[which])}"
        if self.skip_bad_rows and found.height < rows.height:
            return self.drop(rows, bad, f"skip rows with {fault} (first: {where})")
        value = f", {found[show][0][:60]!r}" if show else ""
        more = f" ({found.height:,} such rows)" if found.height > 1 else ""
        skip = ", or pass --skip-bad-rows" if found.height < rows.height else ""
        raise UserError(f"{where}: {fault}{value}{more}. {fix}{skip}.")
