"""Batches of candidates, shuffled across users, from features that are built once where they fit in memory."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from appbench.models.habit.statistics import Candidates, Statistics, to_records
from datamodules.batches import Labels
from datamodules.views import MAX_SCORES, Loader, Part, View

SPAN = 512  # targets whose features are built in one go
MIN_STEPS = 100  # in an epoch: a small log gets smaller batches


class _Features:
    """Those of one part's targets. The first `limit` bytes of them are kept, and the rest built when asked for."""

    def __init__(self, part: Part, statistics: Statistics, limit: int) -> None:
        self.statistics, self.records = statistics, to_records(part.events)
        self.ends = part.targets.cpu().numpy()
        self.starts = part.starts[part.user[part.targets - 1]].cpu().numpy()
        self.kept: tuple[Tensor, ...] = ()
        if len(part) * statistics.bytes_per_target <= limit:
            kept = [column.new_empty(len(part), *column.shape[1:]) for column in self[torch.arange(0)]]
            for span in torch.arange(len(part)).split(SPAN):
                kept[0][span], kept[1][span] = self[span]
            self.kept = tuple(kept)

    def __getitem__(self, chosen: Tensor) -> tuple[Tensor, ...]:
        if self.kept:
            return tuple(column.index_select(0, chosen) for column in self.kept)
        return self.statistics.describe(self.records, self.starts[chosen.numpy()], self.ends[chosen.numpy()])

    @property
    def nbytes(self) -> int:
        return self.records.nbytes + sum(column.nbytes for column in self.kept)


@dataclass(frozen=True)
class CandidateView(View):
    statistics: Statistics
    batch_size: int
    cache_limit: int = 2**30
    """Bytes of features kept for one part. An epoch of a larger part is a fresh sample of that size."""
    _built: WeakKeyDictionary[Part, _Features] = field(default_factory=WeakKeyDictionary, repr=False, compare=False)

    def loader(self, part: Part, shuffle: torch.Generator | None = None) -> Loader:
        if part not in self._built:
            self._built[part] = _Features(part, self.statistics, self.cache_limit)
        features, device = self._built[part], part.targets.device

        def cut(chosen: Tensor) -> tuple[Candidates, Labels]:
            apps, values = (column.to(device) for column in features[chosen])
            return Candidates(apps, values, part.schema.n_apps), part.labels(part.targets[chosen.to(device)])

        if shuffle is None:
            pieces = torch.arange(len(part)).split(max(1, min(SPAN, MAX_SCORES // part.schema.n_apps)))
        else:
            order = torch.randperm(len(part), generator=shuffle)[: self.cache_limit // self.statistics.bytes_per_target]
            pieces = order.split(min(self.batch_size, max(16, len(order) // MIN_STEPS)))
        return Loader(pieces, cut, features.nbytes)
