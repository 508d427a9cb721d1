"""Spatial context (equations 20 to 26): places grouped by their points of interest, and table S4's alternatives."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.models.misapp.config import Grouping, MISAppConfig
from appbench.nn import IdEmbedding, cluster
from datamodules.schema import Schema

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
        return _similarity_components(points, neighbours).unique(return_inverse=True)[1]
    return cluster(points, clusters, by)[0]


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
