"""Batches of candidates, shuffled across users, from features that are built once where they fit in memory."""

from dataclasses import dataclass

import torch
from torch import Tensor

from appbench.models.habit.statistics import Candidates, Statistics, to_records
from datamodules.batches import Labels
from datamodules.views import MAX_SCORES, Loader, Part, View

SPAN = 512  # targets whose features are built in one go
MIN_STEPS = 100  # in an epoch: a small log gets smaller batches


class PartFeatures:
    """The apps and features of a part's targets: built now and kept on its device, or else built when asked for."""

    def __init__(self, part: Part, statistics: Statistics, keep: bool) -> None:
        starts = part.starts[part.user[part.targets - 1]]
        low = int(torch.maximum(starts, part.targets - statistics.memory)[0])
        self.statistics, self.records = statistics, to_records(part.events[low : int(part.targets[-1])])
        self.starts, self.ends = (starts - low).cpu().numpy(), (part.targets - low).cpu().numpy()
        self.device = part.targets.device
        self.kept: list[Tensor] = []
        if keep:
            apps, features = (column.new_empty(len(part), *column.shape[1:]) for column in self[torch.arange(0)])
            for span in torch.arange(len(part)).split(SPAN):
                apps[span], features[span] = self[span]
            self.kept = [apps, features]

    def __getitem__(self, chosen: Tensor) -> tuple[Tensor, ...]:
        if self.kept:
            return tuple(column.index_select(0, chosen) for column in self.kept)
        rows = chosen.numpy(force=True)
        built = self.statistics.describe(self.records, self.starts[rows], self.ends[rows])
        return tuple(column.to(self.device) for column in built)

    @property
    def nbytes(self) -> int:
        return self.records.nbytes + sum(column.nbytes for column in self.kept)


@dataclass(frozen=True)
class CandidateView(View):
    statistics: Statistics
    batch_size: int
    cache: dict[Part, PartFeatures] | None = None
    """Given for the length of a training. A part is its key by identity, so other data can never match."""
    cache_limit: int = 2**31
    """Bytes of features kept. An epoch of a larger part is a fresh sample of that size."""

    @property
    def cached_bytes(self) -> int:
        return sum(features.nbytes for features in (self.cache or {}).values())

    def loader(self, part: Part, shuffle: torch.Generator | None = None) -> Loader:
        features, device = self._features(part), part.targets.device

        def cut(chosen: Tensor) -> tuple[Candidates, Labels]:
            apps, values = features[chosen]
            return Candidates(apps, values, part.schema.n_apps), part.labels(part.targets[chosen])

        if shuffle is None:
            pieces = torch.arange(len(part), device=device).split(max(1, min(SPAN, MAX_SCORES // part.schema.n_apps)))
        else:
            order = torch.randperm(len(part), generator=shuffle).to(device)
            order = order[_worth_learning(part)[order]][: self.cache_limit // self.statistics.bytes_per_target]
            pieces = order.split(min(self.batch_size, max(16, len(order) // MIN_STEPS)))
        return Loader(pieces, cut, self.cached_bytes)

    def training_targets(self, part: Part) -> Tensor:
        return part.targets[_worth_learning(part)]

    def _features(self, part: Part) -> PartFeatures:
        if self.cache is None:
            return PartFeatures(part, self.statistics, keep=False)
        if part not in self.cache:
            fits = self.cached_bytes + len(part) * self.statistics.bytes_per_target <= self.cache_limit
            self.cache[part] = PartFeatures(part, self.statistics, keep=fits)
        return self.cache[part]


def _worth_learning(part: Part) -> Tensor:
    """[targets] A protocol that stays within sessions never asks what opens one."""
    in_session = part.events.depth[part.targets] > 0
    return in_session if part.within_session and in_session.any() else torch.ones_like(in_session)
