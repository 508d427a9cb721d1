"""Sampled softmax: a training step scores the likeliest candidates, and a few others that stand for the rest."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from appbench.models.habit.statistics import Candidates

ALWAYS = 6  # candidates that are in every sample


class Sample(NamedTuple):
    """S of each prediction's K candidates."""

    apps: Tensor
    """[B, S] app ids, or -1."""
    features: Tensor
    """[B, S, F] in full precision."""
    known: Tensor
    """[B, 1 + S] as in `Candidates`."""
    weight: Tensor
    """[S] how many candidates each stands for."""


def sample_candidates(batch: Candidates, position: Tensor, stride: int) -> Sample:
    """The first `ALWAYS` candidates, and of the others every `stride`-th, starting so that [B] `position` is one.

    Where that is not among the others, the start is random. Each of the others is then `stride` times as likely to be
    the target as it was before the draw, so a softmax that weighs them so learns the chances of all K.
    """
    (size, count, _), device = batch.features.shape, position.device
    stride = min(stride, count - ALWAYS)
    if stride <= 1:
        return Sample(batch.apps[:, :count], batch.features.float(), batch.known, torch.ones(count, device=device))
    drawn = torch.randint(stride, (size,), device=device)
    start = ((position - ALWAYS) % stride).where((position >= ALWAYS) & (position < count), drawn)
    first, others = torch.arange(ALWAYS, device=device), torch.arange(ALWAYS, count, stride, device=device)
    columns = torch.cat([first.expand(size, -1), others + start[:, None]], 1)
    exists, columns = columns < count, columns.clamp(max=count - 1)
    rows = columns + count * torch.arange(size, device=device)[:, None]
    return Sample(
        batch.apps.gather(1, columns).where(exists, -1),
        batch.features.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape).float(),
        batch.known.gather(1, F.pad(columns + 1, (1, 0))),
        F.pad(torch.ones(ALWAYS, device=device), (0, len(others)), value=stride),
    )
