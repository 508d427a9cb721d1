"""The intent transition (equations 32 and 33): a Transformer whose encoder and decoder each see one token."""

from torch import Tensor, nn

from appbench.models.misapp.config import MISAppConfig
from appbench.nn import Dropout, FeedForward


class OneTokenAttention(nn.Module):
    """Each head's only weight is 1, so there are no queries or keys. Dropping that weight drops the head."""

    def __init__(self, config: MISAppConfig) -> None:
        super().__init__()
        self.heads, self.dropout = config.heads, Dropout(config.dropout)
        self.value, self.out = nn.Linear(config.width, config.width), nn.Linear(config.width, config.width)
        nn.init.xavier_uniform_(self.value.weight, gain=0.5**0.5)  # as in torch's joint [3d, d] projection
        nn.init.zeros_(self.value.bias)
        nn.init.zeros_(self.out.bias)

    def forward(self, token: Tensor) -> Tensor:
        value = self.value(token)
        if self.training:
            weight = self.dropout(value.new_ones(len(value), self.heads, 1))
            value = (value.unflatten(-1, (self.heads, -1)) * weight).flatten(1)
        return self.out(value)


class Layer(nn.Module):
    """A post-norm layer on [B, d]. A decoder's layer also attends to the encoder's output."""

    def __init__(self, config: MISAppConfig, decodes: bool) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(OneTokenAttention(config) for _ in range(1 + decodes))
        self.feed_forward = FeedForward(config.width, config.hidden, config.dropout)
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(2 + decodes))
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        x = self.norms[0](x + self.dropout(self.attentions[0](x)))
        if memory is not None:
            x = self.norms[1](x + self.dropout(self.attentions[1](memory)))
        return self.norms[-1](x + self.dropout(self.feed_forward(x)))


class Transition(nn.Module):
    def __init__(self, config: MISAppConfig) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(self.layer(config, False) for _ in range(config.layers))
        self.decoder = nn.ModuleList(self.layer(config, True) for _ in range(config.layers * config.decoder))

    def layer(self, config: MISAppConfig, decodes: bool) -> nn.Module:
        return Layer(config, decodes)

    def forward(self, session: Tensor, intent: Tensor) -> Tensor:
        for layer in self.encoder:
            session = layer(session)
        for layer in self.decoder:
            intent = layer(intent, session)
        return intent if self.decoder else session
