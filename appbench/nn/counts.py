"""Sparse counts over the training targets, which can be read as if some of those had never happened."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class TopCounts(nn.Module):
    """For each row, the `kept` columns that occur with it most often, and how often."""

    def __init__(self, rows: int, kept: int) -> None:
        super().__init__()
        self.columns = nn.Buffer(torch.zeros(rows, kept, dtype=torch.long))
        self.counts = nn.Buffer(torch.zeros(rows, kept))

    def fit(self, targets: Tensor, row: Tensor, column: Tensor) -> None:
        """Count the pairs in `row` and `column`, both [targets, pairs]. `targets` are sorted rows of the event log."""
        size, kept = int(column.max()) + 1, self.counts.shape[1]
        pairs, pair_of, counts = (row * size + column).unique(return_inverse=True, return_counts=True)
        row, column = pairs // size, pairs % size
        rank = (row * (counts.max() + 1) - counts).argsort(stable=True).argsort() - torch.searchsorted(row, row)
        cell, keep = row * kept + rank, rank < kept
        self.columns.zero_().view(-1)[cell[keep]] = column[keep]
        self.counts.zero_().view(-1)[cell[keep]] = counts[keep].float()
        self._targets, self._cells = targets, cell.where(keep, self.counts.numel())[pair_of]

    def without(self, targets: Tensor) -> Tensor:
        """`counts`, less what these training targets added. A loss reads this, so that no target sees its own label."""
        cells = self._cells[torch.searchsorted(self._targets, targets)].flatten()
        counts = F.pad(self.counts.flatten(), (0, 1))  # the last cell stands for the pairs that were not kept
        return counts.index_add_(0, cells, counts.new_ones(len(cells)), alpha=-1)[:-1].view_as(self.counts)
