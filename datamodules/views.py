"""The two ways of cutting a part's targets into batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from datamodules.batches import Events, Histories, Labels, Span, Windows
from datamodules.schema import Schema

MAX_SCORES = 2**24  # in one evaluation batch, so that memory is bounded whatever the catalogue


@dataclass(frozen=True, eq=False)
class Part:
    """Some targets, and the log that their inputs are cut from."""

    events: Events
    user: Tensor
    """[events] the true user of each event."""
    starts: Tensor
    """[users + 1] the row of each user's first event."""
    known_user: Tensor
    """[users] the id under which models see each user: unknown for those who were not in training."""
    targets: Tensor
    """Sorted rows of `events`."""
    within_session: bool
    schema: Schema

    def __len__(self) -> int:
        return len(self.targets)

    def to(self, device: torch.device) -> Self:
        moved: dict[str, Any] = {name: value.to(device) for name, value in vars(self).items() if torch.is_tensor(value)}
        return replace(self, events=self.events.map(lambda column: column.to(device)), **moved)

    def labels(self, targets: Tensor) -> Labels:
        return Labels(
            self.events.app[targets], self.events.place[targets], self.known_user[self.user[targets]], targets
        )

    def windows(self, targets: Tensor, length: int) -> Windows:
        latest = targets - 1
        user = self.user[latest]
        reach = self.events.depth[latest] if self.within_session else latest - self.starts[user]
        return Windows.cut(self.events, latest, reach, self.known_user[user], length, self.schema)

    def spans(self, length: int) -> list[tuple[Span, Tensor]]:
        """Every stretch of `length` events that precedes some target, with the rows of those targets."""
        user = self.user[self.targets]
        origin = self.starts[user]
        at = self.targets - 1 - origin
        start = at - at % length
        counts = (origin + start).unique_consecutive(return_counts=True)[1]
        ends = counts.cumsum(0) - 1
        facts = torch.stack([origin[ends], self.targets[ends], start[ends], self.known_user[user[ends]]], 1).tolist()
        pieces = zip(facts, at.split(counts.tolist()), self.targets.split(counts.tolist()), strict=True)
        return [(Span(self.events[lo:hi], begin, at, who), rows) for (lo, hi, begin, who), at, rows in pieces]


@dataclass(frozen=True)
class Loader:
    """Batches, each cut from one of `pieces` when it is asked for."""

    pieces: Sequence[Any]
    cut: Callable[[Any], tuple[Any, Labels]]
    cached_bytes: int = 0
    """What a view keeps between epochs, which counts as training memory."""

    def __len__(self) -> int:
        return len(self.pieces)

    def __iter__(self) -> Iterator[tuple[Any, Labels]]:
        return map(self.cut, self.pieces)


class View(ABC):
    @abstractmethod
    def loader(self, part: Part, shuffle: torch.Generator | None = None) -> Loader:
        """Batches for one training epoch if `shuffle` is given; otherwise every target once, in order."""

    def training_targets(self, part: Part) -> Tensor:
        """The targets of a part that training draws from."""
        return part.targets


@dataclass(frozen=True)
class WindowView(View):
    length: int
    batch_size: int

    def loader(self, part: Part, shuffle: torch.Generator | None = None) -> Loader:
        if shuffle is None:
            pieces = part.targets.split(max(1, min(self.batch_size, MAX_SCORES // part.schema.n_apps)))
        else:
            order = torch.randperm(len(part), generator=shuffle).to(part.targets.device)
            pieces = part.targets[order].split(self.batch_size)
        return Loader(pieces, lambda targets: (part.windows(targets, self.length), part.labels(targets)))


@dataclass(frozen=True)
class HistoryView(View):
    span: int
    """Events in a span."""
    batch_size: int
    """Events in a training batch, rounded down to whole spans."""

    def loader(self, part: Part, shuffle: torch.Generator | None = None) -> Loader:
        def cut(piece: list[tuple[Span, Tensor]]) -> tuple[Histories, Labels]:
            spans, rows = zip(*piece, strict=True)
            return Histories(list(spans), part.schema.n_apps), part.labels(torch.cat(rows))

        spans = part.spans(self.span)
        size = min(self.batch_size, MAX_SCORES // part.schema.n_apps)
        if shuffle is not None:
            spans, size = [spans[i] for i in torch.randperm(len(spans), generator=shuffle).tolist()], self.batch_size
        step = max(1, size // self.span)
        return Loader([spans[i : i + step] for i in range(0, len(spans), step)], cut)
