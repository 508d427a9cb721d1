from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import (
    Count,
    Cut,
    Labels,
    RecurrentModule,
    Schema,
    SequenceConfig,
    Sequences,
    Share,
    State,
    between,
    choice,
    cross_entropy,
)
from appbench.nn import GRU, HALF_HOURS, AppEmbedding, Dropout, IdEmbedding, half_hour


class DeepApp(RecurrentModule):
    """A GRU over a day's apps, times and places, which also learns to name the next place and the user.

    Xia et al., "DeepApp" (ACM TIST 2020), after its public code: one sequence for each user and day, dropout on the
    inputs alone, and orthogonal initialisation. That code predicts the set of apps in the next half hour. Here a step
    is one event and the app head is a softmax. The source is told the next step's half hour. Here that comes from the
    query, so it adds information only under `suggest`. The user's id is a training label, never an input. The learning
    rate is constant and higher than the source's 1e-4, and a batch holds several days.
    """

    class Config(SequenceConfig):
        cut: Cut = "day"
        window: Count = choice(256, [64, 128, 256])
        """The most events of a day that it reads."""
        batch_size: Count = 2048
        """Enough for several users' days. With fewer, it is slower and learns less."""
        width: Count = choice(512, [128, 256, 512])
        """Of the GRU and of an app's vector. A place's vector has half of it."""
        time_width: Count = 16
        dropout: Share = between(0.3, 0.0, 0.5)
        auxiliary: NonNegativeFloat = choice(0.2, [0.0, 0.2])
        """The weight of the place and user tasks."""
        weight_decay: NonNegativeFloat = choice(1e-5, [0.0, 1e-5, 1e-4, 1e-3])

    config: Config
    version = 2
    included_in = "default"
    reads_place = True
    adaptation = True
    cost = 1.5

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        width, inputs = config.width, config.width + self.context_width + config.time_width
        self.apps, self.times = AppEmbedding(schema, width, std=1), nn.Embedding(HALF_HOURS, config.time_width)
        self.app_head, self.user_head = nn.Linear(width, schema.n_apps), nn.Linear(width, schema.n_users)
        if schema.has_place:
            self.places = IdEmbedding(schema.n_places, width // 2, std=1)
            self.place_head = nn.Linear(width, schema.n_places)
            inputs += width // 2
        self.dropout, self.gru = Dropout(config.dropout), GRU(inputs, width)
        from_input, from_state, *biases = self.gru.parameters()
        nn.init.xavier_uniform_(from_input)
        nn.init.orthogonal_(from_state)
        for bias in biases:
            nn.init.zeros_(bias)

    @property
    def context_width(self) -> int:
        return self.config.time_width

    def context(self, batch: Sequences) -> Tensor:
        """[B, T, context_width] what is known of an event besides its app and place."""
        return self.times(half_hour(batch))

    def recur(self, batch: Sequences, start: Tensor | None) -> Tensor:
        inputs = [self.apps(batch.app), self.context(batch)]
        if self.schema.has_place:
            inputs.append(self.places(batch.place))
        inputs.append(self.times(half_hour(batch.queries)))
        return self.gru.states(self.dropout(torch.cat(inputs, -1)), batch.mask, start)

    def decode(self, states: Tensor) -> Tensor:
        return self.app_head(F.selu(states))

    def loss(self, batch: Sequences, labels: Labels) -> Tensor:
        states = batch.at_targets(self.encode(batch))
        features = F.selu(states)
        auxiliary = _known_loss(self.user_head(features), labels.user)
        if self.schema.has_place:
            auxiliary = auxiliary + _known_loss(self.place_head(features), labels.place)
        return cross_entropy(self.decode(states), labels.app) + self.config.auxiliary * auxiliary

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), 1.0)

    @classmethod
    def upgrade(cls, version: int, settings: dict[str, Any], state: State) -> tuple[dict[str, Any], State]:
        """Version 1 read windows, had no query, and kept each input's share of the GRU's weights apart."""
        state = {name.replace(".table.", "."): value for name, value in state.items()}
        shares = ("apps.gates.1.weight", "context_gates.weight", "places.gates.1.weight")
        from_input = torch.cat([state.pop(name) for name in shares if name in state], 1)
        state["gru.weight_ih_l0"] = F.pad(from_input, (0, settings["time_width"]))
        state["gru.bias_ih_l0"] = state.pop("context_gates.bias")
        state["gru.weight_hh_l0"] = state.pop("state_gates.weight")
        state["gru.bias_hh_l0"] = state.pop("state_gates.bias")
        return settings | {"cut": "window"}, state


def _known_loss(scores: Tensor, label: Tensor) -> Tensor:
    """Cross-entropy, in which the unknown id counts as nothing."""
    return F.cross_entropy(scores, label, ignore_index=scores.shape[1], reduction="sum") / len(label)
