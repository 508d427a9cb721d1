from torch import Tensor, nn

from appbench import NextAppModule, Schema, WindowConfig, Windows, choice
from appbench.nn import AppEmbedding


class MyModel(NextAppModule):
    """One hidden layer over the embeddings of the last few apps."""

    class Config(WindowConfig):
        width: int = choice(32, [16, 32, 64])  # the default, and what tuning may try

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        self.apps = AppEmbedding(schema, config.width)
        self.mix = nn.Sequential(nn.Flatten(), nn.Linear(config.window * config.width, config.width), nn.Tanh())

    def forward(self, batch: Windows) -> Tensor:
        return self.apps.scores(self.mix(self.apps(batch.app)))  # [targets, apps]
