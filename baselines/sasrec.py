import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import NextAppModule, Schema, WindowConfig, Windows, choice
from appbench.nn import AppEmbedding, Dropout, EncoderLayer, check_heads

INITIAL_STD = 0.02


class SASRec(NextAppModule):
    """Causal self-attention over the window's apps.

    Kang and McAuley, 2018, in the form and at the sizes of RecBole 1.2.1: post-norm layers with GELU, scores tied to
    the app embeddings, and cross-entropy over the whole catalogue at the last position. As in the paper, and unlike
    RecBole, positions count back from the latest event. Dropout is the paper's 0.2 for dense data, as a phone's log is;
    with RecBole's 0.5, its rate for sparse data, the model trailed `switchback` on UbiqLog.

    On GESIS (`paper`) it trails `switchback`, most of all on apps that are rarely training targets: it must learn each
    app's embedding, while the rule needs only to see an app used.
    """

    class Config(WindowConfig):
        width: int = choice(64, [32, 64, 128])
        layers: int = choice(2, [1, 2, 3])
        heads: int = 2
        hidden: int = 256
        dropout: float = choice(0.2, [0.1, 0.2, 0.5])

        def __post_init__(self) -> None:
            super().__post_init__()
            check_heads(self.width, self.heads)

    config: Config
    cost = 1.3

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        self.apps = AppEmbedding(schema, config.width, INITIAL_STD)
        self.positions = nn.Parameter(torch.randn(config.window, config.width) * INITIAL_STD)
        self.norm, self.dropout = nn.LayerNorm(config.width, eps=1e-12), Dropout(config.dropout)
        self.causal = nn.Buffer(torch.ones(config.window, config.window, dtype=torch.bool).tril(), persistent=False)
        layers = [
            EncoderLayer(config.width, config.heads, config.hidden, config.dropout, F.gelu)
            for _ in range(config.layers)
        ]
        for layer in layers:
            layer.feed_forward.dropout.p = 0  # only the block's output is dropped
        self.layers = nn.ModuleList(layers)
        for module in self.layers.modules():
            if isinstance(module, nn.Linear):
                nn.init.normal_(module.weight, std=INITIAL_STD)
                nn.init.zeros_(module.bias)

    def forward(self, batch: Windows) -> Tensor:
        x = self.dropout(self.norm(self.apps(batch.app) + self.positions))  # [B, T, d]
        visible = self.causal & batch.mask[:, None]  # [B, T, T]
        for layer in self.layers:
            x = layer(x, visible, last_only=layer is self.layers[-1])
        return self.apps.scores(x[:, -1])
