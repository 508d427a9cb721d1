"""Spatial context (equations 20 to 26): places grouped by their points of interest, and table S4's alternatives."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.models.misapp.config import Grouping, MISAppConfig
from appbench.nn import IdEmbedding
from datamodules.schema import Schema

MAX_ROUNDS = 100
BLOCK = 512  # rows of the similarity matrix held at once


class PlaceEmbedding(nn.Module):
    """A vector for each class of places. A class that training never met counts as the unknown place."""

    classes: Tensor
    counts: Tensor

    def __init__(self, schema: Schema, config: MISAppConfig) -> None:
        super().__init__()
        classes = torch.arange(schema.n_places)
        if schema.has_poi:
            classes = place_classes(schema.poi, config.place_by, config.place_neighbours, config.place_clusters)
        count = int(classes.max()) + 1
        self.table = IdEmbedding(count, config.width)
        self.register_buffer("classes", F.pad(classes, (0, 2), value=count))
        self.register_buffer("counts", torch.ones(count + 1, dtype=torch.long))

    def fit(self, places: Tensor) -> None:
        self.counts = self.classes[places].bincount(minlength=len(self.counts))

    def rows(self, place: Tensor) -> Tensor:
        group = self.classes[place]
        return group.where(self.counts[group] > 0, self.table.count)

    def forward(self, place: Tensor) -> Tensor:
        return self.table(self.rows(place))


def min_max(poi: Tensor) -> Tensor:
    """Each column scaled from 0 to 1; a constant one is 0."""
    shifted = poi - poi.amin(0)
    return (shifted / shifted.amax(0)).nan_to_num()


def place_classes(poi: Tensor, by: Grouping = "graph", neighbours: int = 5, clusters: int = 4) -> Tensor:
    """[places, kinds] counts -> [places] classes, numbered from 0 without gaps. The run's seed plays no part."""
    if by == "id":
        return torch.arange(len(poi))
    points = min_max(poi.cpu().double())
    if by == "graph":
        labels = _similarity_components(points, neighbours)
    else:
        centres = _first_centres(points, clusters, spread=by == "kmeans++")
        update = {"kmeans": _means, "kmeans++": _means, "kharmonic": _harmonic_means, "kmodes": _modes}[by]
        labels = _cluster(points, centres, update, norm=0 if by == "kmodes" else 2)
    return labels.unique(return_inverse=True)[1]


def _similarity_components(points: Tensor, neighbours: int) -> Tensor:
    """Link each place to its nearest by cosine. All-zero places have no cosine, and form a class of their own."""
    described = points.any(1)
    labels = torch.full((len(points),), -1)
    if described.any():
        unit, nearest = F.normalize(points[described]), []
        for start in range(0, len(unit), BLOCK):
            similarity = unit[start : start + BLOCK] @ unit.T
            similarity.diagonal(start).fill_(-1)
            nearest.append(similarity.topk(min(neighbours, len(unit))).indices)
        labels[described] = _components(torch.cat(nearest))
    return labels


def _components(linked: Tensor) -> Tensor:
    """[n, k] each node's links -> [n] the lowest node of its component, whichever way the links point."""
    labels = torch.arange(len(linked))
    while True:
        lowest = labels.minimum(labels[linked].amin(1))
        lowest = lowest.scatter_reduce(0, linked.flatten(), lowest.repeat_interleave(linked.shape[1]), "amin")
        if lowest.equal(labels):
            return labels
        labels = lowest[lowest]


def _first_centres(points: Tensor, count: int, spread: bool) -> Tensor:
    """Distinct points drawn evenly or, with `spread`, by their squared distance from those already drawn."""
    random, distance = torch.Generator().manual_seed(0), torch.ones(len(points))
    centres = points[:0]
    while len(centres) < count and distance.any():
        chosen = torch.multinomial(distance**2 if spread else distance.sign(), 1, generator=random)
        centres = torch.cat([centres, points[chosen]])
        distance = (points[:, None] - centres).norm(dim=-1).amin(1)
    return centres


def _cluster(points: Tensor, centres: Tensor, update: Callable[[Tensor, Tensor], Tensor], norm: int) -> Tensor:
    """Move the centres until they settle. Norm 0 counts the features that differ."""
    for _ in range(MAX_ROUNDS):
        distance = torch.cdist(points, centres, norm)  # [places, clusters]
        moved = update(points, distance)
        if moved.shape == centres.shape and moved.allclose(centres):
            break
        centres = moved
    return distance.argmin(1)


def _members(points: Tensor, distance: Tensor) -> list[Tensor]:
    nearest = distance.argmin(1)
    return [points[nearest == cluster] for cluster in nearest.unique()]


def _means(points: Tensor, distance: Tensor) -> Tensor:
    return torch.stack([members.mean(0) for members in _members(points, distance)])


def _modes(points: Tensor, distance: Tensor) -> Tensor:
    return torch.stack([members.mode(0).values for members in _members(points, distance)])


def _harmonic_means(points: Tensor, distance: Tensor) -> Tensor:
    """The fixed point of equation S7: every place pulls on every centre."""
    closeness = 1 / (distance**2 + 1e-8)
    pull = (closeness / closeness.sum(1, keepdim=True)) ** 2
    return pull.T @ points / pull.sum(0)[:, None]
