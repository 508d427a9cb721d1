"""What models are given: events as named columns, cut into windows or histories, and the labels for the loss."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor

from datamodules.query import Query, holds_query, hour_of, is_query, query_time, weekday_of
from datamodules.schema import Schema

STANDARD_COLUMNS = ("app", "first", "last", "local", "place", "depth")
NO_APP = -1


class Event(SimpleNamespace):
    """One event of a stream. Its attributes are the columns of `Events`, as plain numbers."""

    def __init__(self, app: int, first: int, last: int, local: int, place: int, depth: int, **context: float) -> None:
        self.app, self.first, self.last, self.local, self.place, self.depth = app, first, last, local, place, depth
        vars(self).update(context)

    def replace(self, **changes: Any) -> Event:
        """A copy with these columns changed."""
        return Event(**vars(self) | changes)

    @property
    def query(self) -> Query:
        """For what follows this event."""
        return Query.after(vars(self))

    @property
    def has_query(self) -> bool:
        """Whether `query` is that of the next launch, as under `suggest`, and not of this event itself."""
        return holds_query(vars(self))

    def query_for(self, following: Event) -> Query:
        """The query that `suggest` makes of the event that follows this one."""
        return Query.at(query_time(following.first, self.last), vars(following))

    def with_query(self, query: Query | None) -> Event:
        """A copy that holds this query for what follows it, or none."""
        own = {name: value for name, value in vars(self).items() if not is_query(name)}
        return Event(**own, **(query.columns if query else {}))

    def __reduce__(self) -> tuple[Any, ...]:
        return Event, tuple(getattr(self, name) for name in STANDARD_COLUMNS), vars(self)


@dataclass(frozen=True, eq=False)
class Events:
    """Named columns of one shape. Each is also an attribute, and indexing applies to all of them.

    Every log has the columns `app`, `place`, `first` and `last` (Unix seconds of the event's first and last record),
    `local` (`first` on the user's clock) and `depth` (how many earlier events its session has), all int64. A dataset's
    own context columns follow: categories as int64 ids, and numbers as float32. Under `suggest`, each event also holds
    the query for what follows it, in columns that begin with `query_`. Read it through `queries`.
    """

    columns: Mapping[str, Tensor]

    if TYPE_CHECKING:
        app: Tensor = field(init=False)
        first: Tensor = field(init=False)
        last: Tensor = field(init=False)
        local: Tensor = field(init=False)
        place: Tensor = field(init=False)
        depth: Tensor = field(init=False)

    def __getattr__(self, name: str) -> Tensor:
        if name == "columns" or name not in self.columns:
            raise AttributeError(f"These events have no column {name!r}")
        return self.columns[name]

    @property
    def hour(self) -> Tensor:
        """The hour of the local day."""
        return hour_of(self.local)

    @property
    def weekday(self) -> Tensor:
        """0 is Monday."""
        return weekday_of(self.local)

    @property
    def queries(self) -> Query:
        """For what follows each event, in the shape of the columns."""
        return Query.after(self.columns)

    @property
    def has_queries(self) -> bool:
        """Whether `queries` are those of the next launches, as under `suggest`, and not of the events themselves."""
        return holds_query(self.columns)

    def with_queries(self, user: Tensor) -> Events:
        """Events in order, each with the query of its `user`'s next. A user's final event tells of nothing later."""
        rows = torch.arange(len(self), device=user.device)
        following = self[rows + torch.cat([user[1:] == user[:-1], user.new_zeros(1, dtype=torch.bool)])]
        return self.replace(**Query.at(query_time(following.first, self.last), following.columns).columns)

    @staticmethod
    def stack(events: Sequence[Event], device: torch.device | str = "cpu") -> Events:
        """Single events, as columns."""
        if any(event.has_query for event in events):
            events = [event if event.has_query else event.with_query(event.query) for event in events]
        standard = torch.tensor([[e.app, e.first, e.last, e.local, e.place, e.depth] for e in events], device=device)
        columns = dict(zip(STANDARD_COLUMNS, standard.unbind(1), strict=True))
        for name in list(vars(events[0]))[len(columns) :]:
            columns[name] = torch.tensor([getattr(event, name) for event in events], device=device)
        return Events(columns)

    def rows(self) -> list[Event]:
        """The inverse of `stack`."""
        values = zip(*(column.tolist() for column in self.columns.values()), strict=True)
        return [Event(**dict(zip(self.columns, row, strict=True))) for row in values]

    def replace(self, **changes: Any) -> Self:
        """A copy with these columns, or other fields, changed."""
        others = {name: changes.pop(name) for name in vars(self) if name in changes}
        return replace(self, columns={**self.columns, **changes}, **others)

    def map(self, function: Callable[[Tensor], Tensor]) -> Events:
        """The events with `function` applied to each column."""
        return Events({name: function(column) for name, column in self.columns.items()})

    def __getitem__(self, index: Any) -> Events:
        if isinstance(self.columns, CopyOnRead):
            return Events(self.columns.select(index))
        return self.map(lambda column: column[index])

    def __len__(self) -> int:
        columns = self.columns.shared if isinstance(self.columns, CopyOnRead) else self.columns
        return columns["app"].shape[0]


class CopyOnRead(Mapping[str, Tensor]):
    """Columns that a model may write to, at the cost of copying only those, and the stretches, that it reads."""

    def __init__(self, shared: Mapping[str, Tensor]) -> None:
        self.shared = shared
        self.copies: dict[str, Tensor] = {}

    def select(self, index: Any) -> CopyOnRead:
        return CopyOnRead({name: self.copies.get(name, column)[index] for name, column in self.shared.items()})

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.copies:
            self.copies[name] = self.shared[name].clone()
        return self.copies[name]

    def __contains__(self, name: object) -> bool:
        return name in self.shared

    def __iter__(self) -> Iterator[str]:
        return iter(self.shared)

    def __len__(self) -> int:
        return len(self.shared)


class Signal(NamedTuple):
    """One signal of a stream: a row of `SignalColumns`."""

    time: int
    kind: int
    app: int = NO_APP


@dataclass(frozen=True, eq=False)
class SignalColumns:
    """Records that are no launch, in order of time. A prediction may read those at or before its query's time."""

    time: Tensor
    """In Unix seconds. That of a close is rounded up."""
    kind: Tensor
    """An index into `appbench.SIGNAL_KINDS`: close, screen on, screen off, notification."""
    app: Tensor
    """`NO_APP` for the screen, and for an app outside the catalogue."""

    @classmethod
    def stack(cls, signals: Sequence[Signal] = (), device: torch.device | str = "cpu") -> Self:
        """Single signals, as columns."""
        return cls(*torch.tensor(sorted(signals), dtype=torch.long, device=device).view(-1, 3).T.contiguous())

    def rows(self) -> list[Signal]:
        return list(map(Signal, self.time.tolist(), self.kind.tolist(), self.app.tolist(), strict=True))

    def count_until(self, time: Tensor) -> Tensor:
        """How many of one user's signals are at or before each `time`."""
        return torch.searchsorted(self.time, time.contiguous(), right=True)

    def until(self, time: Tensor | int) -> Self:
        """Those of one user's signals that are at or before one `time`."""
        return self[: int(torch.searchsorted(self.time, time, right=True))]

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(function(self.time), function(self.kind), function(self.app))

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda column: column[index])

    def __len__(self) -> int:
        return len(self.time)


@dataclass(frozen=True, eq=False)
class Windows(Events):
    """The last T events before each of B targets, as [B, T] columns. Position -1 is the latest, and never padding."""

    mask: Tensor
    """[B, T] false on padding, which comes first. It has the padding ids, and the oldest event's times and numbers."""
    user: Tensor
    """[B]; the unknown id for a user who was not in training."""
    n_apps: int

    @property
    def query(self) -> Query:
        """[B] when and where each prediction is asked for."""
        return self[:, -1].queries

    @property
    def age(self) -> Tensor:
        """[B, T] seconds from each event's first record to the query."""
        return self.query.time[:, None] - self.first

    @classmethod
    def cut(cls, events: Events, latest: Tensor, reach: Tensor, user: Tensor, length: int, schema: Schema) -> Self:
        """Windows that end at the events `latest`, and hold at most `reach` events before those."""
        back = torch.arange(length - 1, -1, -1, device=latest.device)
        mask = back <= reach[:, None]
        columns = dict(events[latest[:, None] - torch.minimum(back, reach[:, None])].columns)
        for name, padding in schema.padding.items():
            if name in columns:
                columns[name] = columns[name].where(mask, padding)
        return cls(columns, mask, user, schema.n_apps)


@dataclass(frozen=True, eq=False)
class Span:
    """A stretch of one user's events in which predictions are made, with everything before it."""

    events: Events
    """The user's events from their very first to the one before the span's last target.

    A column is copied when it is first read, so slice the events before reading a column of a long history.
    """
    start: int
    """Where the stretch begins: a multiple of the view's `span`."""
    at: Tensor
    """[targets] rising positions in `events`, from `start` on. Predict what follows each, from it and earlier ones."""
    user: int
    history: Hashable = field(default_factory=object)
    """Equal for spans that are cut from the same user's events."""
    read_signals: Callable[[], SignalColumns] = SignalColumns.stack

    @property
    def query(self) -> Query:
        """[targets] when and where each prediction is asked for."""
        return self.events[self.at].queries

    @cached_property
    def signals(self) -> SignalColumns:
        """The user's signals up to the last query. Each target may read the first `signals.count_until(query.time)`."""
        return self.read_signals()


@dataclass(frozen=True, eq=False)
class Histories:
    """A few spans. Scores have a row for each position in each span's `at`, in order."""

    spans: list[Span]
    n_apps: int


@dataclass(frozen=True, eq=False)
class Labels:
    """What is true of each target, [targets] each."""

    app: Tensor
    place: Tensor
    user: Tensor
    index: Tensor
    """The target's row in its part's events."""
