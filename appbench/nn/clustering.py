"""K-means and its relatives. The run's seed plays no part."""

from typing import Literal

import torch
from torch import Tensor

MAX_ROUNDS = 100

Method = Literal["kmeans", "kmeans++", "kharmonic", "kmodes"]


def cluster(points: Tensor, count: int, method: Method = "kmeans++") -> tuple[Tensor, Tensor]:
    """[n, d] -> each point's cluster [n], numbered without gaps, and at most `count` centres."""
    centres = _first_centres(points, count, spread=method == "kmeans++")
    update = {"kharmonic": _harmonic_means, "kmodes": _modes}.get(method, _means)
    for _ in range(MAX_ROUNDS):
        distance = torch.cdist(points, centres, 0 if method == "kmodes" else 2)  # norm 0 counts features that differ
        before, centres = centres, update(points, distance)
        if centres.shape == before.shape and centres.allclose(before):
            break
    used, labels = distance.argmin(1).unique(return_inverse=True)
    return labels, before[used]


def _first_centres(points: Tensor, count: int, spread: bool) -> Tensor:
    """Distinct points drawn evenly or, with `spread`, by their squared distance from those already drawn."""
    random, distance = torch.Generator().manual_seed(0), torch.ones(len(points))
    centres = points[:0]
    while len(centres) < count and distance.any():
        chosen = torch.multinomial((distance**2 if spread else distance.sign()).cpu(), 1, generator=random)
        centres = torch.cat([centres, points[chosen]])
        distance = (points[:, None] - centres).norm(dim=-1).amin(1)
    return centres


def _members(points: Tensor, distance: Tensor) -> list[Tensor]:
    nearest = distance.argmin(1)
    return [points[nearest == label] for label in nearest.unique()]


def _means(points: Tensor, distance: Tensor) -> Tensor:
    return torch.stack([members.mean(0) for members in _members(points, distance)])


def _modes(points: Tensor, distance: Tensor) -> Tensor:
    return torch.stack([members.mode(0).values for members in _members(points, distance)])


def _harmonic_means(points: Tensor, distance: Tensor) -> Tensor:
    """The fixed point of the k-harmonic means objective: every point pulls on every centre."""
    closeness = 1 / (distance**2 + 1e-8)
    pull = (closeness / closeness.sum(1, keepdim=True)) ** 2
    return pull.T @ points / pull.sum(0)[:, None]
