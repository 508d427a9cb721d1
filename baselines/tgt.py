import torch
from torch import Tensor, nn

from appbench import NextAppModule, Schema, WindowConfig, Windows, between, choice
from appbench.nn import Dropout, EncoderLayer, UserEmbedding, check_heads, sinusoids

HOUR_WIDTH = 24


class TGT(NextAppModule):
    """A Transformer over Fourier features of each app's id and age, gated by the hour.

    Li et al., "Atten-Transformer", later "TGT" (arXiv 2502.16957), at the sizes of its official code for Tsinghua. It
    has no table of apps and no positions. The hour is the latest event's, as in the later code, not the target's. The
    vector for unknown users is trained too.

    On GESIS (`paper`) it trails `switchback`: its head learns each app apart, so it cannot go back to one that training
    seldom saw. It is also slow to tell apps apart, since an id and an age share each phase.
    """

    class Config(WindowConfig):
        width: int = choice(128, [64, 128])
        layers: int = choice(2, [1, 2])
        heads: int = 4
        hidden: int = 2048
        dropout: float = between(0.1, 0.0, 0.3)

        def __post_init__(self) -> None:
            super().__post_init__()
            check_heads(self.width, self.heads)

    config: Config
    reads_user = True
    cost = 8.0

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        width, dropout = config.width, config.dropout
        self.phase = nn.Linear(2, (width + 1) // 2)
        self.layers = nn.ModuleList(
            EncoderLayer(width, config.heads, config.hidden, dropout) for _ in range(config.layers)
        )
        self.users, self.join = UserEmbedding(schema, width, std=1), nn.Linear(2 * width, width)
        self.gate = nn.Linear(HOUR_WIDTH, width)
        self.head = nn.Sequential(Dropout(dropout), nn.Linear(width, schema.n_apps))

    def forward(self, batch: Windows) -> Tensor:
        phase = self.phase(torch.stack([batch.app.float(), batch.age / 60], 2))
        x = torch.cat([phase.sin(), phase.cos()], 2)[..., : self.config.width]  # [B, T, width]
        for layer in self.layers:
            x = layer(x, batch.mask[:, None])
        sequence = (x * batch.mask[..., None]).sum(1) / batch.mask.sum(1, keepdim=True)  # [B, width]
        joint = self.join(torch.cat([sequence, self.users(batch.user)], 1)).relu()
        return self.head(joint * self.gate(sinusoids(batch.hour[:, -1], HOUR_WIDTH)).sigmoid())
