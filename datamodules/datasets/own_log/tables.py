"""Every format as one thing: batches of text cells, in file order."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import fastexcel
import polars as pl

from datamodules.datasets.own_log.files import JSON, PARQUET, WORKBOOK, LogFile, split_name
from datamodules.datasets.own_log.limits import check_size
from datamodules.errors import UserError
from datamodules.log_options import LogOptions

BATCH_ROWS = 500_000
_LAST_LINE = "\x04end of the log"


@dataclass(frozen=True)
class Table:
    """A file, a sheet or a frame."""

    name: str
    batches: Iterator[pl.DataFrame]
    locate: Callable[[int], str]
    """Where the user finds the row with this index, such as `line 7`."""
    header: list[str] | None = None
    """None where the header, if there is one, is among the rows."""
    delimited: bool = False
    """Whether a stray separator can push cells past the header."""


def frame_table(frame: Any) -> Table:
    """A polars or pandas frame."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, pl.DataFrame) and not hasattr(frame, "iloc"):
        raise UserError(f"A log is a path, or a polars or pandas frame, not a {type(frame).__name__}.")
    check_size("The frame", len(frame))
    if isinstance(frame, pl.DataFrame):
        batches = (_as_text(batch) for batch in frame.iter_slices(BATCH_ROWS))
    else:
        frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
        batches = (_from_pandas(frame.iloc[start : start + BATCH_ROWS]) for start in range(0, len(frame), BATCH_ROWS))
    return Table("the frame", batches, "row {} (from 0)".format, [str(name) for name in frame.columns])


@contextmanager
def file_tables(file: LogFile, options: LogOptions) -> Iterator[list[Table]]:
    """A file's one table, or a workbook's sheets. They can be read inside the block."""
    kind, encoding = split_name(file.name)[1], options.encoding or "utf-8-sig"
    with TemporaryDirectory(prefix="appbench-") as folder:
        copy = Path(folder, f"log{kind if kind in WORKBOOK else ''}")
        file.copy_to(copy, None if kind in PARQUET | WORKBOOK else encoding)
        try:
            if kind in PARQUET:
                yield [_parquet(file.name, copy)]
            elif kind in WORKBOOK:
                yield _sheets(file.name, copy, options.sheet)
            else:
                offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
                with duckdb.connect(config={**offline, "threads": pl.thread_pool_size()}) as db:
                    db.execute("SET enable_progress_bar = false")
                    if kind in JSON:
                        yield [_json(file, copy, db, encoding)]
                    else:
                        yield [_delimited(file, copy, db, encoding, options.separator)]
        except (duckdb.Error, fastexcel.FastExcelError, pl.exceptions.ComputeError) as error:
            raise _refusal(file.name, kind, str(error).replace(str(copy), file.name)) from error


def _delimited(file: LogFile, copy: Path, db: duckdb.DuckDBPyConnection, encoding: str, separator: str | None) -> Table:
    # Only the separator and the width are sniffed. Left to itself, DuckDB takes all that is above a long row for a
    # title, and may take an apostrophe for a quote or a `#` for a comment.
    given = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if given and len(given) != 1:
        raise UserError(f"--separator takes one character, tab or space, not {given!r}.")
    [(delimiter, width)] = db.execute(
        "SELECT Delimiter, len(Columns) FROM sniff_csv(?, header = false, all_varchar = true, null_padding = true, "
        f"strict_mode = false, parallel = false{', delim = ?' if given else ''})",
        [str(copy), given] if given else [str(copy)],
    ).fetchall()
    with copy.open("a", encoding="utf-8", newline="") as text:
        text.write(f"\n{_LAST_LINE}\n")
    cells = db.read_csv(
        str(copy),
        auto_detect=False,
        header=False,
        sep=delimiter,
        quotechar='"',
        escapechar='"',
        columns={str(index): "VARCHAR" for index in range(width + 8)},  # room to notice a row that is too long
        null_padding=True,
        parallel=False,
    )

    def locate(index: int) -> str:
        with file.open(encoding) as text:
            return f"line {next(islice(_first_lines(csv.reader(text, delimiter=delimiter)), index, None))}"

    def batches() -> Iterator[pl.DataFrame]:
        count, whole = 0, False
        for batch in _stream(cells):
            whole = batch.item(-1, 0) == _LAST_LINE
            count += batch.height
            yield batch.head(batch.height - whole)
        if not whole:  # DuckDB lets an open quote swallow the rest of the file
            raise UserError(f'{file.name}, {locate(count - 1)}: a quote (") is never closed. Close it or remove it.')

    return Table(file.name, batches(), locate, delimited=True)


def _first_lines(reader: Any) -> Iterator[int]:
    """The line on which each row starts. DuckDB keeps no line numbers, and passes over blank lines."""
    line = 1
    try:
        for row in reader:
            if row:
                yield line
            line = reader.line_num + 1
    except csv.Error:  # a cell past the csv module's size limit
        yield line


def _json(file: LogFile, copy: Path, db: duckdb.DuckDBPyConnection, encoding: str) -> Table:
    by_line = split_name(file.name)[1] != ".json"
    layout = "format = 'newline_delimited', ignore_errors = true" if by_line else "format = 'auto'"
    objects = db.sql(f"FROM read_json_objects({_literal(str(copy))}, {layout})")
    keys = sorted(key for (key,) in objects.select("unnest(json_keys(json))").distinct().fetchall())
    if not keys and copy.stat().st_size:
        raise UserError(f"{file.name} holds no JSON objects, one a line. An array of them needs the extension .json.")
    pointers = ", ".join(_literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
    columns = [f'cells[{index + 1}] AS "{index}"' for index in range(len(keys))]
    # A line that is no object gets a cell, so that it is refused and not taken for an empty row.
    columns.append("CASE WHEN NOT coalesce(starts_with(json, '{'), false) THEN 'broken' END AS broken")
    cells = objects.select(f"json, json_extract_string(json, [{pointers}]::VARCHAR[]) AS cells").select(
        ", ".join(columns)
    )

    def locate(index: int) -> str:
        if not by_line:
            return f"record {index + 1}"
        with file.open(encoding) as text:
            return f"line {next(islice((n for n, line in enumerate(text, 1) if line.strip()), index, None))}"

    return Table(file.name, _stream(cells), locate, keys)


def _parquet(name: str, copy: Path) -> Table:
    rows = pl.scan_parquet(copy, glob=False)
    check_size(name, rows.select(pl.len()).collect().item())
    return Table(name, map(_as_text, rows.collect_batches(chunk_size=BATCH_ROWS)), _row, rows.collect_schema().names())


def _sheets(name: str, copy: Path, wanted: str | None) -> list[Table]:
    book = fastexcel.read_excel(copy)
    if wanted is not None and wanted not in book.sheet_names:
        raise UserError(f"{name} has no sheet {wanted!r}. Give --sheet one of {', '.join(book.sheet_names)}.")

    def batches(sheet: str) -> Iterator[pl.DataFrame]:
        yield book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()

    return [Table(f"{name}, sheet {s!r}", batches(s), _row) for s in book.sheet_names if wanted in (None, s)]


def _stream(cells: duckdb.DuckDBPyRelation) -> Iterator[pl.DataFrame]:
    return (batch for batch in pl.scan_arrow_c_stream(cells).collect_batches(chunk_size=BATCH_ROWS) if batch.height)


def _as_text(batch: pl.DataFrame) -> pl.DataFrame:
    def text(column: pl.Series) -> pl.Series:
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration, pl.Binary):
            return pl.repeat(None, len(column), dtype=pl.String, eager=True)
        return (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)

    return pl.DataFrame({str(index): text(column) for index, column in enumerate(batch)})


def _from_pandas(batch: Any) -> pl.DataFrame:
    columns = (column.astype("string").to_numpy(object, na_value=None).tolist() for _, column in batch.items())
    return pl.DataFrame([pl.Series(str(index), cells, pl.String) for index, cells in enumerate(columns)])


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _row(index: int) -> str:
    return f"row {index + 1}"


def _refusal(name: str, kind: str, complaint: str) -> UserError:
    if line := re.search(r"CSV Error on Line: (\d+)", complaint):
        return UserError(f"{name}, line {line[1]}: a stray quote or separator. Mend the line, or name the --separator.")
    if kind in PARQUET | WORKBOOK | JSON:
        return UserError(f"{name} is not a valid {kind} file ({complaint.splitlines()[0]}). Export it again.")
    return UserError(f"{name} does not read as a table. Name its --separator or --encoding, or give it its extension.")
