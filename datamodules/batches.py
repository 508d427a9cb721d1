"""What models are given: events as tensors, cut into windows or histories, and the labels that only the loss sees."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from datamodules.schema import Schema


class Event(NamedTuple):
    """One event of a stream. The fields are the columns of `Events`."""

    app: int
    first: int
    last: int
    local: int
    place: int
    depth: int


@dataclass(frozen=True, eq=False)
class Events:
    """Columns of one shape, all int64."""

    app: Tensor
    first: Tensor
    """Time of the event's first record, in Unix seconds."""
    last: Tensor
    """Time of its last record."""
    local: Tensor
    """`first` on the user's clock."""
    place: Tensor
    depth: Tensor
    """How many earlier events its session has."""

    @property
    def hour(self) -> Tensor:
        return self.local // 3600 % 24

    @property
    def weekday(self) -> Tensor:
        """0 is Monday."""
        return (self.local // 86400 + 3) % 7

    @property
    def columns(self) -> list[Tensor]:
        return [getattr(self, name) for name in Event._fields]

    def map(self, function: Callable[[Tensor], Tensor]) -> "Events":
        return Events(*map(function, self.columns))

    def __getitem__(self, index: Any) -> "Events":
        return self.map(lambda column: column[index])

    def __len__(self) -> int:
        return self.app.shape[0]


@dataclass(frozen=True, eq=False)
class Windows(Events):
    """The last T events before each of B targets, as [B, T] columns. Position -1 is the latest, and never padding."""

    mask: Tensor
    """[B, T] false on padding, which comes first. It has the padding app and place, and the oldest event's times."""
    user: Tensor
    """[B]; the unknown id for a user who was not in training."""
    n_apps: int

    @property
    def age(self) -> Tensor:
        """[B, T] seconds from each event's first record to the moment of prediction."""
        return self.last[:, -1:] - self.first

    @classmethod
    def cut(cls, events: Events, latest: Tensor, reach: Tensor, user: Tensor, length: int, schema: Schema) -> Self:
        """Windows that end at the events `latest`, and hold at most `reach` events before those."""
        back = torch.arange(length - 1, -1, -1, device=latest.device)
        mask = back <= reach[:, None]
        index = latest[:, None] - torch.minimum(back, reach[:, None])
        app, first, last, local, place, depth = events[index].columns
        app, place = app.where(mask, schema.n_apps + 1), place.where(mask, schema.n_places + 1)
        return cls(app, first, last, local, place, depth, mask, user, schema.n_apps)


@dataclass(frozen=True, eq=False)
class Span:
    """A stretch of one user's events in which predictions are made, with everything before it."""

    events: Events
    """The user's events from their very first to the one before the span's last target. A view, not a copy."""
    start: int
    """Where the stretch begins: a multiple of the view's `span`."""
    at: Tensor
    """[targets] rising positions in `events`, from `start` on. Predict what follows each, from it and earlier ones."""
    user: int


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
    """The target's row in the event log."""
