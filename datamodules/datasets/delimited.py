"""The public datasets' text tables: fixed columns, no quoting, and no bad row let through."""

from datetime import datetime
from pathlib import Path
from typing import NoReturn

import polars as pl

from datamodules.errors import UserError

SIMULATED_MARK = 1_999_000_111
"""The simulator writes this into its first row, in a column that nothing reads, so it survives any repacking."""


def parse(
    content: bytes, source: Path, expected: str, schema: pl.Schema, separator: str, *, header: bool, **convert: pl.Expr
) -> pl.DataFrame:
    """Read `schema`, then apply `convert`. A line that leaves a null is an error, unless it is blank.

    A column named `unused` is checked but not kept.
    """

    def refuse(index: int, found: str) -> NoReturn:
        raise UserError(f"{source}, line {index + 1}: expected {expected}, found {found}. Get a fresh copy.")

    scan = pl.scan_csv(
        content,
        schema={**schema, "surplus": pl.String},
        separator=separator,
        has_header=False,
        skip_lines=header,
        quote_char=None,
        ignore_errors=True,
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    )
    bad = pl.any_horizontal(pl.exclude("surplus").is_null()) | pl.col("surplus").is_not_null()
    try:
        table = scan.with_columns(**convert).select(pl.exclude("surplus", "unused"), bad=bad).collect()
    except pl.exceptions.ComputeError:
        try:
            content.decode()
        except UnicodeDecodeError as error:
            refuse(content.count(b"\n", 0, error.start), "bytes that are not UTF-8")
        raise
    if suspects := (table["bad"].arg_true() + header).to_list():
        lines = content.split(b"\n", suspects[-1] + 1)
        for index in suspects:
            if line := lines[index].strip():
                refuse(index, repr(line[:100].decode(errors="replace")))
        table = table.filter(~pl.col("bad"))
    if table.is_empty():
        raise UserError(f"{source} has no rows: expected {expected}. Get a fresh copy.")
    return table.drop("bad").rechunk()


def seconds(layout: str) -> pl.Expr:
    """The `time` column as Unix seconds, or null where it does not fit `layout` with every digit present."""
    text = pl.col("time")
    whole = text.str.len_bytes() == len(datetime(2000, 1, 1).strftime(layout))
    return pl.when(whole).then(text.str.to_datetime(layout, strict=False, cache=False).dt.epoch("s"))


def provenance(content: bytes, rows: int, published_rows: int) -> tuple[bool, str]:
    """Whether the simulator wrote `content`, and a note if it is neither that nor the size of the published file."""
    simulated = b"%d" % SIMULATED_MARK in content[:200].split()
    if simulated or rows == published_rows:
        return simulated, ""
    return False, f"Not the published file: it has {rows:,} rows, where that has {published_rows:,}."
