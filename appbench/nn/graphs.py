"""Session graphs: a window's distinct apps are the nodes, and its switches the edges. Dense, or as DGL graphs."""

import os
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

import torch
from torch import Tensor

from datamodules.batches import Windows


@dataclass(frozen=True, eq=False)
class SessionGraphs:
    """B graphs indexed by window position. Positions that hold the same app have equal rows and columns."""

    same: Tensor
    """[B, T, T] 1 where two positions hold the same app; 0 on padding."""
    is_node: Tensor
    """[B, T] true at each app's first position, which stands for it wherever nodes are counted."""

    @classmethod
    def of(cls, app: Tensor, mask: Tensor) -> Self:
        """From the columns of `Windows`."""
        same = ((app[:, :, None] == app[:, None]) & mask[:, None]).float()
        return cls(same, same.tril().sum(-1) == 1)

    def edges(self, hops: int) -> list[Tensor]:
        """[B, from, to] of 0 and 1, for 1 to `hops` hops: each is the one before plus a switch, less self-loops."""
        edges = [(self.same[:, :, :-1] @ self.same[:, 1:]).clamp_(max=1)]
        while len(edges) < hops:
            edges.append((edges[-1] @ edges[0]).clamp_(max=1) * (1 - self.same))
        return edges


def import_dgl() -> Any:
    """The `dgl` package with `dgl.nn`, on torch's threads. A bare import asks for a backend and writes to ~/.dgl."""
    os.environ["DGLBACKEND"] = "pytorch"
    dgl = import_module("dgl")
    import_module("dgl.nn")
    dgl.utils.set_num_threads(torch.get_num_threads())
    return dgl


def dgl_runs_on(device: torch.device) -> bool:
    """DGL's wheels on PyPI are built without CUDA."""
    dgl = import_dgl()
    try:
        dgl.graph(([0], [0])).to(device)
    except dgl.DGLError:
        return False
    return True


def to_dgl(batch: Windows, hop: int = 1) -> Any:
    """One batched `DGLGraph`, with a directed graph for each window: its switches, or its paths of `hop` switches.

    `ndata["app"]` is each node's app id, and `ndata["last"]` marks the node of each window's latest app.
    """
    graphs = SessionGraphs.of(batch.app, batch.mask)
    is_node = graphs.is_node
    edges = graphs.edges(hop)[-1].bool() & is_node[:, :, None] & is_node[:, None]
    node = is_node.flatten().cumsum(0).view_as(is_node) - 1
    window, source, target = edges.nonzero(as_tuple=True)
    apps = batch.app[is_node]
    graph = import_dgl().graph((node[window, source], node[window, target]), num_nodes=len(apps))
    graph.set_batch_num_nodes(is_node.sum(1))
    graph.set_batch_num_edges(edges.sum((1, 2)))
    graph.ndata.update(app=apps, last=graphs.same[:, -1].bool()[is_node])
    return graph
