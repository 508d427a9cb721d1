"""The wanted columns of all of a log's tables, in one frame."""

from itertools import chain

import polars as pl

from datamodules.datasets.own_log.columns import Layout, check_one_person, find_layout
from datamodules.datasets.own_log.ledger import Ledger
from datamodules.datasets.own_log.limits import check_size
from datamodules.datasets.own_log.tables import Table
from datamodules.datasets.own_log.times import join_date
from datamodules.errors import UserError
from datamodules.log_options import LogOptions

ONE_PERSON = "me"
NAMES = ("user", "app", "event", "place", "category")


class Gatherer:
    """Keeps `row`, the time as `text`, the names as categories, and the flags `title`, `empty` and `too_long`."""

    def __init__(self, options: LogOptions, ledger: Ledger) -> None:
        self.options, self.ledger = options, ledger
        self._batches: list[pl.DataFrame] = []
        self._headings: dict[str, str] = {}
        self._count = 0

    def add(self, tables: list[Table], owner: str | None) -> None:
        """Take in the one of a file's tables that is a log. `owner` is its user, unless it has a column for that."""
        table, head, layout = self._choose(tables)
        if "user" not in layout.columns and owner is None and self.options.user_column is None:
            check_one_person(layout, table, head)
        self._headings = {role: layout.header[index] for role, index in layout.columns.items()} | self._headings
        start = self._count
        self.ledger.enter(table, start)
        for batch in chain([head], table.batches):
            check_size(table.name, self._count + batch.height - layout.first_row)
            row = pl.int_range(self._count, self._count + batch.height, dtype=pl.Int32)
            cells = [pl.col(name) for name in batch.columns]
            columns = {role: cells[index] for role, index in layout.columns.items()}
            time = columns["time"].str.strip_chars()
            columns.setdefault("user", pl.lit(owner or ONE_PERSON))
            filled = [column for column in batch if column.null_count() < batch.height]
            beyond = [column for column in filled if column.name in batch.columns[len(layout.header) :]]
            kept = batch.select(
                row=row,
                text=join_date(columns["date"], time) if "date" in columns else time,
                header=row == start + layout.first_row - 1,
                title=row < start + layout.first_row,
                empty=_blank(filled),
                too_long=~_blank(beyond if table.delimited else []),
                **{role: columns[role].cast(pl.Categorical) for role in NAMES if role in columns},
            )
            self._batches.append(kept.filter(~pl.col("header")).drop("header"))
            self._count += batch.height

    def finish(self) -> pl.DataFrame:
        """Hand over all the rows, under a first step that shows which columns were read."""
        rows, self._batches = pl.concat(self._batches, how="diagonal"), []
        used = [role if name == role else f"{role} from {name!r}" for role, name in self._headings.items()]
        one_each = "" if "user" in self._headings else "; no user column, so one person a file"
        return self.ledger.count(rows, f"read {', '.join(used)}{one_each}")

    def _choose(self, tables: list[Table]) -> tuple[Table, pl.DataFrame, Layout]:
        logs, errors = [], []
        for table in tables:
            head = next(table.batches, pl.DataFrame())
            try:
                logs.append((table, head, find_layout(table, head, self.options)))
            except UserError as error:
                errors.append((head.height, error))
        if len(logs) > 1:
            raise UserError(f"{logs[0][0].name} and {logs[1][0].name} both hold a log. Choose one with --sheet.")
        if not logs:
            raise max(errors, key=lambda pair: pair[0])[1]
        return logs[0]


def _blank(columns: list[pl.Series]) -> pl.Expr:
    return pl.all_horizontal(True, *(pl.col(column.name).str.strip_chars().fill_null("") == "" for column in columns))
