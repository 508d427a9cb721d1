"""The multi-hop graph module on dense tensors (equations 6 to 15), and its alternatives in table S3.

Shapes: B windows, G graphs a window, T positions, d width.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench.models.misapp.config import MISAppConfig
from appbench.nn import SessionGraphs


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


class LightGCN(Structure):
    """It is linear, so all its layers and their mean are one T by T matrix a graph."""

    def forward(self, graphs: SessionGraphs, apps: Tensor) -> Nodes:
        power = step = _normalised(self.neighbours(graphs).to(apps.dtype), graphs)
        total = step + _identity(apps.shape[1], apps)
        for _ in range(self.config.graph_layers - 1):
            power = power @ step
            total = total + power
        return Nodes(total / (self.config.graph_layers + 1), apps)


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
        affinity = mix[:, :, -1] @ basis @ form @ basis.mT  # [B, G, S]
        attention = (mix * affinity[:, :, None]).sum(-1).where(is_node[:, None], -torch.inf).softmax(-1)
        return self.value((attention[..., None] * mix).sum(2) @ basis), attention
