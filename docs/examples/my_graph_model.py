from torch import Tensor

from appbench import NextAppModule, Schema, WindowConfig, Windows, choice
from appbench.nn import AppEmbedding, dgl_runs_on, import_dgl, to_dgl


class MyGraphModel(NextAppModule):
    """A GraphSAGE layer over the session graph, read at the current app."""

    class Config(WindowConfig):
        width: int = choice(32, [16, 32, 64])

    runs_on = staticmethod(dgl_runs_on)  # falls back to the CPU where DGL lacks CUDA

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        self.apps = AppEmbedding(schema, config.width)
        self.conv = import_dgl().nn.SAGEConv(config.width, config.width, "mean")

    def forward(self, batch: Windows) -> Tensor:
        graph = to_dgl(batch)
        nodes = self.conv(graph, self.apps(graph.ndata["app"]))  # [nodes, width]
        return self.apps.scores(nodes[graph.ndata["last"]])  # [targets, apps]
