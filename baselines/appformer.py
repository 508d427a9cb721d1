import torch
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import Count, Events, NextAppModule, Schema, Share, Windows, between, choice
from appbench.nn import (
    AppEmbedding,
    DecoderLayer,
    Dropout,
    EncoderLayer,
    TunedWindowConfig,
    UserEmbedding,
    check_heads,
    cluster,
    sinusoids,
)

USER_WIDTH, TIME_WIDTH = 16, 12
CALENDAR = [12, 31, 7, 24, 60]  # months, days, weekdays, hours, minutes


class Appformer(NextAppModule):
    """Cross-attention fuses apps with the user, points of interest and time, before an encoder and a decoder.

    Sun et al., "Appformer" (Expert Systems with Applications, 2025), at the sizes of its official code. Without points
    of interest, their fusion steps are skipped. Attention keeps its axes in order, where the source's "mix" option
    shuffles positions. The learning rate is constant, since halving it every two epochs stops training on a small log.

    Calendar embeddings start at zero, so a date that does not occur in training adds nothing. The source's data is one
    week. On a log of months, its month and day tables may tie what is learned to dates that never come back: `dates` =
    false leaves those two out.

    It reads the user, and each event's app, month, day, weekday, hour, minute and cluster of points of interest.
    """

    class Config(TunedWindowConfig):
        window: Count = choice(4, [4, 8, 16])
        width: Count = choice(64, [32, 64])
        """Of the fusion. The encoder and the decoder have twice as much."""
        layers: Count = choice(2, [1, 2])
        heads: Count = 8
        hidden: Count = 512
        dropout: Share = between(0.05, 0.0, 0.3)
        clusters: Count = 5
        """Of places, by k-modes on their points of interest."""
        dates: bool = choice(True, [True, False])
        batch_size: Count = 128

        def __post_init__(self) -> None:
            super().__post_init__()
            check_heads(self.width, self.heads)

    config: Config
    reads_user = True
    reads_place = True
    cost = 3.0

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        width, layers = config.width, range(config.layers)
        rest = config.heads, config.hidden, config.dropout, F.gelu  # of each layer's arguments
        self.apps, self.users = AppEmbedding(schema, width, std=1), UserEmbedding(schema, USER_WIDTH, std=1)
        self.fields = slice(0 if config.dates else 2, None)  # of `CALENDAR`
        tables = [nn.Embedding.from_pretrained(torch.zeros(n, TIME_WIDTH), freeze=False) for n in CALENDAR[self.fields]]
        self.calendar, self.time = nn.ModuleList(tables), nn.Linear(len(tables) * TIME_WIDTH, width)
        self.personal = nn.Linear(width + USER_WIDTH, width)
        if schema.has_poi:
            standard = ((schema.poi - schema.poi.mean(0)) / schema.poi.std(0)).nan_to_num(0, 0, 0)
            labels, centres = cluster(standard, config.clusters, "kmodes")
            self.centres = nn.Buffer(F.pad(centres[labels], (0, 0, 0, 2)))  # [place ids, kinds]
            self.poi = nn.Linear(centres.shape[1], width)
        self.fusion = nn.ModuleList(DecoderLayer(width, *rest) for _ in layers)  # one stack for every fusion step
        self.to_encoder, self.to_decoder = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width)
        self.encoder = nn.ModuleList(EncoderLayer(2 * width, *rest) for _ in layers)
        self.decoder = nn.ModuleList(DecoderLayer(2 * width, *rest) for _ in layers)
        self.dropout, self.head = Dropout(config.dropout), nn.Linear(2 * width, schema.n_apps)
        self.positions = nn.Buffer(sinusoids(torch.arange(config.window + 1), 2 * width), persistent=False)

    def fuse(self, x: Tensor, memory: Tensor, real: Tensor) -> Tensor:
        """[B, T, width] each, and [B, 1, T]."""
        for layer in self.fusion:
            x = layer(x, memory, _causal(real), real)
        return x

    def forward(self, batch: Windows) -> Tensor:
        real, apps = batch.mask[:, None], self.apps(batch.app)
        user = self.users(batch.user)[:, None].expand(-1, self.config.window, -1)
        personal = self.personal(torch.cat([apps, user], 2))  # [B, T, width]
        if self.schema.has_poi:
            poi = self.poi(self.centres[batch.place])
            both = torch.cat([personal, apps]), poi.repeat(2, 1, 1), real.repeat(2, 1, 1)
            personal, apps = self.fuse(*both).unflatten(0, (2, -1))
        fields = calendar(batch)[self.fields]
        time = torch.cat([table(ids) for table, ids in zip(self.calendar, fields, strict=True)], 2)

        memory = self.dropout(self.to_encoder(self.fuse(personal, self.time(time), real)) + self.positions[:-1])
        for layer in self.encoder:
            memory = layer(memory, real)  # [B, T, 2 * width]
        x = self.dropout(self.to_decoder(F.pad(apps, (0, 0, 0, 1))) + self.positions)  # a zero token asks for the next
        causal = _causal(F.pad(real, (0, 1), value=True))
        for layer in self.decoder:
            x = layer(x, memory, causal, real, last_only=layer is self.decoder[-1])
        return self.head(x[:, 0])


def calendar(events: Events) -> tuple[Tensor, ...]:
    """The local month, day of the month, weekday, hour and minute, each from 0. Right from 1901 to 2099."""
    days = (events.local // 86400 + 671) % 1461  # into a four-year cycle, such as the one from 1 March 1968
    day = days - 365 * (days // 365).clamp(max=3)  # into a year that starts in March, and so ends with any leap day
    month = (5 * day + 2) // 153  # from March on, five months always have 153 days
    return (month + 2) % 12, day - (153 * month + 2) // 5, events.weekday, events.hour, events.local // 60 % 60


def _causal(real: Tensor) -> Tensor:
    """[B, 1, T] -> [B, T, T]: each position sees the real ones up to itself."""
    return real.expand(-1, real.shape[2], -1).tril()
