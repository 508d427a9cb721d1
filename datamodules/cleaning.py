"""Records to events: the five steps that every dataset goes through."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from datamodules.context import check_names
from datamodules.datasets.base import Dataset
from datamodules.errors import UserError
from datamodules.event_log import EventLog, Ints
from datamodules.protocol import Protocol
from datamodules.signals import KINDS, Signals

MAX_APPS = 100_000
_RECORD_COLUMNS = ("user", "app", "time", "offset", "place")

user, app, time = pl.col("user"), pl.col("app"), pl.col("time")


def clean(dataset: Dataset, protocol: Protocol) -> EventLog:
    """Read a dataset and turn its records into events."""
    records = dataset.read(protocol.launches_only)
    rows, steps = _checked(records.rows, dataset.name), list(records.steps or [("records", records.rows.height)])
    context = _context_columns(rows, dataset)
    rows = rows.select(pl.selectors.by_name(*_RECORD_COLUMNS, *context, require_all=False))

    def count(frame: pl.DataFrame, step: str, advice: str) -> pl.DataFrame:
        if frame.is_empty():
            raise UserError(f"{dataset.name}: the step “{step}” leaves none of {steps[-1][1]:,}. {advice}")
        steps.append((step, frame.height))
        return frame

    if rows.is_empty():
        emptied = next((step for step, left in steps if not left), "read")
        raise UserError(f"{dataset.name}: no record is left after “{emptied}”. Check the file and the options.")
    if "offset" not in rows.columns:
        rows = rows.with_columns(offset=pl.lit(0, pl.Int32))
    if "place" not in rows.columns:
        rows = rows.with_columns(place=pl.lit(None, pl.Int32))
    user_ids, user_names = _number(rows["user"])
    rows = _sort(rows.with_columns(user=user_ids))
    steps.append((f"sort, keeping {_count_duplicates(rows):,} duplicates of the record before", rows.height))

    events = count(_merge(rows, protocol), "merge records into events", "")
    sizes = np.bincount(events["user"].to_numpy())
    events = count(
        events.filter(np.repeat(sizes >= protocol.min_events, sizes)),
        f"drop users with fewer than {protocol.min_events} events",
        f"The largest user has {sizes.max():,}: bring a longer log or lower --min-events.",
    )
    depth, session_size = _sessions(events, protocol)
    events = count(
        events.with_columns(depth=depth).filter(session_size <= protocol.max_session),
        f"drop sessions of more than {protocol.max_session:,} events",
        "Check the unit of the times, or raise --max-session.",
    )

    apps, app_names = _number(events["app"])
    if len(app_names) > MAX_APPS:
        raise UserError(f"{dataset.name} has {len(app_names):,} apps; the limit is {MAX_APPS:,}. Check --app-column.")
    kept = np.bincount(events["user"].to_numpy(), minlength=len(user_names)) > 0
    listed = None if records.poi is None else records.poi["place"]
    places, place_names = _number(events["place"], also=listed)
    categories, category_names = _number(pl.Series([records.categories.get(a) for a in app_names], dtype=pl.String))
    numbers = {name: events[name].cast(pl.Float32).to_numpy() for name in context if events[name].dtype.is_numeric()}
    numbered = {name: _number(events[name].cast(pl.String)) for name in context if name not in numbers}
    users = [name for name, keep in zip(user_names, kept, strict=True) if keep]
    return EventLog(
        user=(np.cumsum(kept, dtype=np.int32) - 1)[events["user"].to_numpy()],
        app=apps,
        place=places,
        **{column: events[column].to_numpy() for column in ("first", "last", "offset", "depth")},
        app_category=categories,
        poi=_poi_table(records.poi, place_names),
        users=users,
        apps=app_names,
        places=place_names,
        categories=category_names,
        name=dataset.name,
        simulated=dataset.simulated,
        note=dataset.note,
        protocol=protocol,
        steps=steps,
        context={name: numbers[name] if name in numbers else numbered[name][0] for name in context},
        context_names={name: names for name, (_, names) in numbered.items()},
        named_by_user=dataset.named_by_user,
        signals=Signals() if records.signals is None else _signals(records.signals, users, app_names),
        remarks=records.remarks,
    )


def _checked(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """A reader's rows with their times in Unix seconds, or an error that says what they lack."""
    for column in ("user", "app", "time"):
        if column not in rows.columns:
            raise UserError(f"{name}: the records need a column {column!r}. They have {', '.join(rows.columns)}.")
        if missing := rows[column].null_count():
            raise UserError(f"{name}: {missing:,} records have no {column}. Drop them in `read`.")
    if rows["time"].dtype == pl.Datetime:
        seconds = time.dt.epoch("s")
        offset = time.dt.replace_time_zone(None).dt.epoch("s") - seconds
        return rows.sort("time", maintain_order=True).with_columns(time=seconds, offset=offset.cast(pl.Int32))
    if not rows["time"].dtype.is_integer():
        raise UserError(f"{name}: `time` must hold datetimes or whole Unix seconds, not {rows['time'].dtype}.")
    return rows.with_columns(time.cast(pl.Int64))


def _context_columns(rows: pl.DataFrame, dataset: Dataset) -> list[str]:
    further = [name for name in rows.columns if name not in _RECORD_COLUMNS]
    check_names(context := list(dataset.context) or further)
    if missing := [name for name in context if name not in further]:
        advice = f"Choose from {', '.join(further)}" if further else "It has none, so drop --context"
        raise UserError(f"{dataset.name} has no context column {missing[0]!r}. {advice}.")
    return context


def _number(column: pl.Series, also: pl.Series | None = None) -> tuple[Ints, list[str]]:
    """Replace values by their rank among the sorted names (those of `also` included). Nulls get the next id."""
    values = column.drop_nulls().unique()
    texts = values.cast(pl.String).to_list()
    names = sorted({*texts, *([] if also is None else also.cast(pl.String))})
    rank = {name: index for index, name in enumerate(names)}
    ids = pl.Series([rank[text] for text in texts], dtype=pl.Int32)
    if not texts:
        return np.full(len(column), len(names), np.int32), names
    codes, known = column.to_physical(), values.to_physical()
    if known.dtype.is_integer() and min(known) >= 0 and (size := max(known) + 1) <= len(codes):
        # Small integers index a table, which is several times as fast as hashing them.
        table = pl.zeros(size, pl.Int32, eager=True).scatter(known.cast(pl.UInt32), ids)
        return table.gather(codes.cast(pl.UInt32)).fill_null(len(names)).to_numpy(), names
    return codes.replace_strict(known, ids, default=len(names), return_dtype=pl.Int32).to_numpy(), names


def _sort(rows: pl.DataFrame) -> pl.DataFrame:
    """Sort stably by user and time. Logs come in long sorted runs, which a merge sort on one key makes use of."""
    seconds = rows["time"].to_numpy()
    key = rows["user"].to_numpy().astype(np.int64) * (np.ptp(seconds) + 1) + (seconds - seconds.min())
    return rows if (key[1:] >= key[:-1]).all() else rows[np.argsort(key, kind="stable")]


def _count_duplicates(rows: pl.DataFrame) -> int:
    return rows.select(((user == user.shift()) & (app == app.shift()) & (time == time.shift())).sum()).item()


def _merge(rows: pl.DataFrame, protocol: Protocol) -> pl.DataFrame:
    joins = (user == user.shift()) & protocol.merges(app == app.shift(), time.diff())
    opens = rows.select(~joins.fill_null(False)).to_series()
    closes = opens.shift(-1, fill_value=True)
    return rows.filter(opens).rename({"time": "first"}).with_columns(last=rows["time"].filter(closes))


def _sessions(events: pl.DataFrame, protocol: Protocol) -> tuple[Ints, Ints]:
    """For each event, how many come before it in its session, and the size of that session."""
    opens = (user != user.shift()) | protocol.opens_session(pl.col("first") - pl.col("last").shift())
    starts = events.select(opens.fill_null(True)).to_series().arg_true().cast(pl.Int32).to_numpy()
    sizes = np.diff(starts, append=events.height)
    return np.arange(events.height, dtype=np.int32) - np.repeat(starts, sizes), np.repeat(sizes, sizes)


def _signals(rows: pl.DataFrame, users: list[str], apps: list[str]) -> Signals:
    """The signals of the users who are left, with the ids of their events."""
    if strange := set(rows["kind"].unique()) - set(KINDS):
        raise UserError(f"A signal's kind must be one of {', '.join(KINDS)}, not {strange.pop()!r}.")

    def ids(name: str, names: Sequence[str]) -> pl.Expr:
        return pl.col(name).cast(pl.String).cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int32)

    seconds = time.dt.epoch("s") if rows["time"].dtype == pl.Datetime else time.cast(pl.Int64)
    rows = rows.select(ids("user", users), seconds, ids("kind", KINDS), ids("app", apps).fill_null(len(apps)))
    return Signals(*(column.to_numpy() for column in rows.drop_nulls().sort(rows.columns)))


def _poi_table(poi: pl.DataFrame | None, places: list[str]) -> np.typing.NDArray[np.float32]:
    if poi is None:
        return np.zeros((len(places), 0), np.float32)
    listed = poi.with_columns(pl.col("place").cast(pl.String)).unique("place", keep="first")
    table = pl.DataFrame({"place": places}).join(listed, on="place", how="left", maintain_order="left")
    return table.drop("place").fill_null(0).to_numpy().astype(np.float32)
