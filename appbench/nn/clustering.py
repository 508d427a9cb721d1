"""K-means and k-modes. The run's seed plays no part."""

import torch
from torch import Tensor

MAX_ROUNDS = 100


def cluster(points: Tensor, count: int, modes: bool = False) -> tuple[Tensor, Tensor]:
    """[n, d] -> each point's cluster [n], and at most `count` centres. With `modes`, features are categorical."""
    norm, centres = 0 if modes else 2, points[:1]
    for _ in range(count - 1):  # each starts at the point farthest from the others
        centres = torch.cat([centres, points[torch.cdist(points, centres, norm).amin(1).argmax(), None]])
    for _ in range(MAX_ROUNDS):
        used, labels = torch.cdist(points, centres, norm).argmin(1).unique(return_inverse=True)
        groups = [points[labels == label] for label in range(len(used))]
        before, centres = centres, torch.stack([group.mode(0).values if modes else group.mean(0) for group in groups])
        if centres.equal(before):
            break
    return labels, centres
