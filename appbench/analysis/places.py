"""How well a grouping of places separates their points of interest: MISApp's equations S9 to S18."""

import torch
from torch import Tensor
from torch.nn import functional as F

from appbench.models.misapp.places import BLOCK, min_max


def place_gaps(poi: Tensor, classes: Tensor) -> dict[str, float]:
    """Mean cosine similarity and unit distance within (`in`) and between (`out`) classes.

    `poi` is [places, kinds]. Every class weighs the same. All-zero places have no cosine, and are left out.
    """
    points = min_max(poi.double())
    described = points.any(1)
    unit = F.normalize(points[described])
    _, group, sizes = classes[described].unique(return_inverse=True, return_counts=True)

    sums = unit.new_zeros(2, len(sizes), len(sizes))  # of similarities and of distances, for each pair of classes
    for start in range(0, len(unit), BLOCK):
        similarity = unit @ unit[start : start + BLOCK].T  # [places, block]
        distance = similarity.mul(-2).add_(2).clamp_(min=0).sqrt_()
        for total, values in zip(sums, (similarity, distance), strict=True):
            values.diagonal(-start).zero_()  # a place and itself are no pair
            by_class = unit.new_zeros(len(sizes), values.shape[1]).index_add_(0, group, values)
            total.index_add_(1, group[start : start + BLOCK], by_class)
    means = sums / (sizes[:, None] * sizes - sizes.diag())
    within = means.diagonal(0, 1, 2)[:, sizes > 1].mean(1).tolist()
    between = means[:, ~torch.eye(len(sizes), dtype=torch.bool)].mean(1).tolist()
    return {
        "classes": len(sizes),
        "largest": int(sizes.max()),
        "sim_in": within[0],
        "sim_out": between[0],
        "sim_gap": within[0] - between[0],
        "dist_in": within[1],
        "dist_out": between[1],
        "dist_gap": between[1] - within[1],
    }
