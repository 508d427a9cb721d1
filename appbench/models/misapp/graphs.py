"""The multi-hop graph module on dense tensors (equations 6 to 15), and its alternatives in table S3.

Shapes: B windows, G graphs a window, T positions, d width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.models.misapp.config import MISAppConfig
from appbench.nn import SessionGraphs

LONGEST_TABLED = 8  # 5,295 patterns in 4 MB; each further event makes it six times as large


class Nodes(NamedTuple):
    """Node vectors, left as the product `mix @ basis`: pooling is cheaper on the factors."""

    mix: Tensor
    """[B, G, T, S]"""
    basis: Tensor
    """[B, S, d]"""


class Structure(nn.Module):
    """Turns a window's graphs and app embeddings [B, T, d] into `Nodes`."""

    def __init__(self, config: MISAppConfig) -> None:
        super().__init__()
        self.config = config

    def neighbours(self, graphs: SessionGraphs) -> Tensor:
        """[B, G, to, from] of 0 and 1."""
        hops = self.config.hop_numbers
        edges = graphs.edges(hops[-1])
        outgoing = torch.stack([edges[hop - 1] for hop in hops], 1)
        return outgoing.mT if self.config.directed else outgoing.maximum(outgoing.mT)


def _normalised(weights: Tensor, graphs: SessionGraphs) -> Tensor:
    """[B, G, T, T] with each neighbour counted once, over the root of both ends' degrees."""
    weights = weights * graphs.is_node[:, None, None]
    scale = weights.sum(-1).clamp(min=1).rsqrt()
    return weights * scale[..., None] * scale[..., None, :]


def _identity(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=like.dtype, device=like.device)


def _all_patterns(length: int) -> SessionGraphs:
    """A window for every way in which apps can repeat, after any amount of padding (0)."""
    rows: list[tuple[int, ...]] = [()]
    for _ in range(length):
        rows = [(*row, app) for row in rows for app in range(any(row), max(row, default=0) + 2)]
    app = torch.tensor(rows)
    return SessionGraphs.of(app, app > 0)


def _pattern_code(graphs: SessionGraphs) -> Tensor:
    """[B] a number with a digit for each position: where its app first appears, from 1. It rises in `_all_patterns`."""
    length = graphs.same.shape[1]
    position = torch.arange(1, length + 1, device=graphs.same.device)
    digits = (graphs.same * (graphs.is_node * position).float()[:, None]).sum(-1).long()
    return (digits * (length + 1) ** (length - position)).sum(-1)


class LightGCN(Structure):
    """It is linear, so its layers and their mean are one T by T matrix a graph, fixed by the window's pattern.

    Training looks that up. Prediction computes it, and so needs no table in memory or in an export.
    """

    def __init__(self, config: MISAppConfig) -> None:
        super().__init__(config)
        self.tables: dict[tuple[int, torch.dtype, torch.device], tuple[Tensor, Tensor]] = {}

    def forward(self, graphs: SessionGraphs, apps: Tensor) -> Nodes:
        tabled = self.training and apps.shape[1] <= LONGEST_TABLED
        return Nodes(self.look_up(graphs, apps) if tabled else self.propagation(graphs, apps.dtype), apps)

    def propagation(self, graphs: SessionGraphs, dtype: torch.dtype) -> Tensor:
        """[B, G, T, T]"""
        power = step = _normalised(self.neighbours(graphs).to(dtype), graphs)
        total = step + _identity(step.shape[-1], step)
        for _ in range(self.config.graph_layers - 1):
            power = power @ step
            total = total + power
        return total / (self.config.graph_layers + 1)

    def look_up(self, graphs: SessionGraphs, apps: Tensor) -> Tensor:
        length, dtype, device = key = apps.shape[1], apps.dtype, apps.device
        if key not in self.tables:
            patterns = _all_patterns(length)
            self.tables[key] = _pattern_code(patterns).to(device), self.propagation(patterns, dtype).to(device)
        codes, matrices = self.tables[key]
        return matrices.index_select(0, torch.searchsorted(codes, _pattern_code(graphs)))


class MergedLightGCN(LightGCN):
    """The edges of every hop in one graph."""

    def neighbours(self, graphs: SessionGraphs) -> Tensor:
        return super().neighbours(graphs).amax(1, keepdim=True)


class GCN(Structure):
    """Kipf and Welling's layers: self-loops, weights, and a ReLU between layers."""

    def __init__(self, config: MISAppConfig) -> None:
        super().__init__(config)
        self.layers = nn.ModuleList(nn.Linear(config.width, config.width, False) for _ in range(config.graph_layers))

    def neighbours(self, graphs: SessionGraphs) -> Tensor:
        return super().neighbours(graphs).maximum(graphs.same[:, None])

    def forward(self, graphs: SessionGraphs, apps: Tensor) -> Nodes:
        step, nodes = _normalised(self.neighbours(graphs).to(apps.dtype), graphs), apps[:, None]
        for depth, layer in enumerate(self.layers):
            nodes = step @ layer(nodes.relu() if depth else nodes)  # [B, G, T, d]
        basis = nodes.flatten(1, 2)
        return Nodes(_identity(basis.shape[1], apps).expand(len(apps), -1, -1).unflatten(1, nodes.shape[1:3]), basis)


class Hypergraph(GCN):
    """Feng et al.'s hypergraph layers. Each path of the window, of each hop's length, is a hyperedge."""

    def neighbours(self, graphs: SessionGraphs) -> Tensor:
        paths = [F.pad(graphs.same, (hop, 0)).unfold(-1, hop + 1, 1).amax(-1) for hop in self.config.hop_numbers]
        member = torch.cat(paths, -1)  # [B, T, hyperedges]; a path is cut short at the window's start
        size = (member * graphs.is_node[..., None]).sum(1, keepdim=True).clamp(min=1)
        return (member / size @ member.mT)[:, None]


STRUCTURES = {"lightgcn": LightGCN, "merged": MergedLightGCN, "gcn": GCN, "hypergraph": Hypergraph}


class Pooling(nn.Module):
    """Attention from the latest app's node over a graph's nodes. No projection is applied node by node."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, False) for _ in range(3))

    def forward(self, nodes: Nodes, is_node: Tensor) -> tuple[Tensor, Tensor]:
        """Each graph's embedding [B, G, d], and the attention on its nodes [B, G, T]."""
        mix, basis = nodes
        form = self.query.weight.T @ self.key.weight * basis.shape[-1] ** -0.5  # [d, d]
        affinity = (basis @ (mix[:, :, -1] @ basis @ form).mT).mT.contiguous()  # [B, G, S]
        attention = (mix * affinity[:, :, None]).sum(-1).where(is_node[:, None], -torch.inf).softmax(-1)
        return self.value((attention[..., None] * mix).sum(2) @ basis), attention
