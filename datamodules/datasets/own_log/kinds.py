"""What each row is: a launch of an app, a signal, or neither. The work is done once for each distinct text."""

from functools import cache, lru_cache
from typing import Any

import polars as pl

from datamodules.datasets.collectors.description import LAUNCH, OTHER, Collector
from datamodules.datasets.collectors.system_apps import is_system_app
from datamodules.datasets.own_log.ledger import Ledger
from datamodules.errors import UserError
from datamodules.log_options import LogOptions
from datamodules.signals import KINDS

name, kind, record = map(pl.col, ("name", "kind", "record"))
_KEYS = ["table", "app", "package", "event"]
_MEANING: Any = {"kind": pl.Enum([*KINDS, LAUNCH, OTHER]), "name": pl.Categorical, "typed": bool, "system": bool}


def tell_kinds(rows: pl.DataFrame, ledger: Ledger, options: LogOptions, launches_only: bool) -> pl.DataFrame:
    """Keep the signals and each `record`: a launch or, without `launches_only`, a row with an app and an event type."""
    if options.launch_events and rows["event"].null_count() == rows.height > 0:
        raise UserError("--launch-events needs a column of event types. Name it with --event-column.")
    keys = [key for key in _KEYS if key == "app" or rows[key].ne_missing(rows[key].first()).any()]  # fewer are faster
    seen = rows.group_by(keys).agg(pl.col(_KEYS).exclude(keys).first(), pl.len().cast(int))
    seen = seen.sort("table", -pl.col("len"), "app", "event")
    meaning, texts = cache(Collector.meaning), seen.select(_KEYS).iter_rows()
    meanings = [meaning(ledger.layouts[table].collector, *text, options.launch_events) for table, *text in texts]
    seen = seen.hstack(pl.DataFrame(meanings, _MEANING, orient="row"))
    seen = seen.with_columns(record=kind == LAUNCH if launches_only else (kind == LAUNCH) | pl.col("typed"))
    for table in seen.partition_by("table"):
        layout, events = ledger.layouts[table["table"][0]], table["event"].unique(maintain_order=True).head(10)
        if table["typed"].any() and not (seen if layout.collector.events else table)["record"].any():
            raise UserError(
                f"{layout.table.name}: none of the event types ({', '.join(map(repr, events))}) stands for a launch. "
                "Name those that do with --launch-events, or keep every row with --event-column none."
            )
    if (left := int(seen.filter(record)["len"].sum())) < rows.height:
        ledger.steps.append(("keep the launches" if launches_only else "keep the rows about an app", left))
    for step, unwanted in _filters(options).items():
        dropped, seen = seen.filter(record, unwanted), seen.remove(unwanted)
        if dropped.height:
            ledger.steps.append((step, int(seen.filter(record)["len"].sum())))
            ledger.remarks.append(f"Left out: {', '.join(dropped['name'].unique(maintain_order=True).head(10))}.")
    for table in [] if options.only_apps else seen.partition_by("table"):
        layout = ledger.layouts[table["table"][0]]
        if layout.collector.doubt and (doubt := layout.collector.doubt(table)):
            raise UserError(f"{layout.table.name} {doubt}")
    wanted = seen.filter(record | kind.is_in(KINDS)).select(*keys, "kind", "name", "record")
    rows = rows.lazy().join(wanted.lazy(), on=keys, nulls_equal=True, maintain_order="left").collect(engine="streaming")
    return rows.with_columns(app=name).drop("name", "package", "event")


@lru_cache(4096)
def is_left_out(app: str, options: LogOptions) -> bool:
    """Whether a log that is read with these options would lose this app."""
    row = pl.select(name=pl.lit(app), app=pl.lit(app), package=None, system=is_system_app(app))
    return row.select(pl.any_horizontal(_filters(options).values())).item()


def _filters(options: LogOptions) -> dict[str, pl.Expr]:
    """For each step that can leave apps out, the rows that it drops."""
    steps = [
        (not options.keep_system_apps, pl.col("system"), "drop home screens, System UI, lock screens and keyboards"),
        (options.ignore_apps, _matches("--ignore-apps", options.ignore_apps), "drop the apps of --ignore-apps"),
        (options.only_apps, ~_matches("--only-apps", options.only_apps), "keep the apps of --only-apps"),
    ]
    return {step: unwanted & name.is_not_null() & bool(asked) for asked, unwanted, step in steps}


def _matches(option: str, pattern: str | None) -> pl.Expr:
    """Whether the pattern is found in an app's name or package."""
    try:
        pl.Series([""]).str.contains(f"(?i){pattern}")
    except pl.exceptions.PolarsError:
        raise UserError(f"{option} {pattern!r} is not a regular expression. Try one like 'screen|^home'.") from None
    return pl.any_horizontal(pl.col("name", "app", "package").cast(str).str.contains(f"(?i){pattern}").fill_null(False))
