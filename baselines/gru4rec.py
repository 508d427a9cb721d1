from torch import Tensor, nn

from appbench import NextAppModule, Schema, WindowConfig, Windows, choice
from appbench.nn import AppEmbedding, Dropout, GRUCell


class GRU4Rec(NextAppModule):
    """A GRU over the window's apps.

    Hidasi et al., 2016, in the form and at the sizes of RecBole 1.2.1: one layer without biases, scores tied to the
    app embeddings, and cross-entropy over the whole catalogue in place of the paper's sampled ranking losses.
    Unlike RecBole's, its initial weights do not shrink as the catalogue grows.

    On GESIS (`paper`) it trails `switchback`, and the gap lies in apps that are rarely training targets: it must learn
    each app's embedding, while the rule needs only to see an app used.
    """

    class Config(WindowConfig):
        width: int = choice(64, [32, 64, 128])
        hidden: int = choice(128, [64, 128, 256])
        dropout: float = choice(0.3, [0.0, 0.1, 0.3, 0.5])

    config: Config
    cost = 1.3

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        self.apps, self.dropout = AppEmbedding(schema, config.width), Dropout(config.dropout)
        self.cell = GRUCell(config.width, config.hidden, bias=False)
        self.read_out = nn.Linear(config.hidden, config.width)

    def forward(self, batch: Windows) -> Tensor:
        state = None  # with no biases, the zero embedding of padding leaves it at zero
        for step in self.dropout(self.apps(batch.app.T)).unbind():  # [B, d], oldest first
            state = self.cell(step, state)
        return self.apps.scores(self.read_out(state))
