"""Scoring a trained model on a part's targets."""

from collections.abc import Iterator

import torch
from torch import Tensor

from appbench.modeling.metrics import RankingMetrics
from appbench.modeling.module import NextAppModule
from appbench.results.ranks import Ranks
from datamodules.batches import Labels
from datamodules.views import Part


@torch.inference_mode()
def scored_batches(model: NextAppModule, part: Part) -> Iterator[tuple[Tensor, Labels]]:
    """Scores and labels for every target, in order."""
    model.eval()
    for batch, labels in model.view.loader(part):
        yield model.score(batch, len(labels.app)), labels


def rank_targets(model: NextAppModule, part: Part) -> Ranks:
    metrics = RankingMetrics().to(model.device)
    for scores, labels in scored_batches(model, part):
        metrics.update(scores, labels.app)
    return metrics.ranks()
