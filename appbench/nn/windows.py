"""Bases for the baselines that read windows: what they all tune, and windows that reach far back."""

from dataclasses import dataclass, replace

import torch
from pydantic import NonNegativeFloat, NonNegativeInt

from appbench.modeling.config import Count, WindowConfig, choice
from appbench.modeling.module import NextAppModule
from appbench.modeling.portable import Portable
from appbench.modeling.stream import Stream
from datamodules.batches import Events, Windows
from datamodules.query import Query
from datamodules.views import Loader, Part, View, WindowView

WEIGHT_DECAYS = 0.0, 1e-5, 1e-4, 1e-3
"""The weight decays that tuning usually tries."""


class TunedWindowConfig(WindowConfig):
    """`WindowConfig`, with the window and the weight decay in the search space."""

    window: Count = choice(8, [4, 8, 16, 32])
    weight_decay: NonNegativeFloat = choice(0.0, WEIGHT_DECAYS)


class QueryConfig(TunedWindowConfig):
    query: bool = True
    """Whether the time and place are the query's, and not those at which the latest event began."""

    def moment(self, batch: Windows) -> Query | Events:
        """[B] the time and place that the model is told."""
        return batch.query if self.query else batch[:, -1]


class LongWindowConfig(TunedWindowConfig):
    history: NonNegativeInt = 512
    """How many events back the model may look, across sessions. With 0 it is an ordinary window model."""


@dataclass(frozen=True)
class LongWindowView(WindowView):
    """Windows that run across sessions under every protocol."""

    def loader(self, part: Part, shuffle: torch.Generator | None = None) -> Loader:
        return super().loader(replace(part, within_session=False), shuffle)

    def history_lengths(self, part: Part) -> torch.Tensor:
        return super().history_lengths(replace(part, within_session=False))


class LongWindowModel(NextAppModule):
    """A model of a few latest events that also needs the user's longer past. Its batches hold `history` events."""

    Config = LongWindowConfig

    @property
    def view(self) -> View:
        if not self.config.history:
            return super().view
        return LongWindowView(max(self.config.history, self.config.window), self.config.batch_size)

    def latest(self, batch: Windows) -> Windows:
        """The last `window` events of each."""
        recent = slice(None), slice(-self.config.window, None)
        return batch.replace(**batch[recent].columns, mask=batch.mask[recent])

    def stream(self, n_apps: int, user: int, within_session: bool) -> Stream:
        return super().stream(n_apps, user, within_session and not self.config.history)

    def portable(self) -> Portable:
        form = super().portable()
        if not self.config.history:
            return form
        advice = ". Give the latest events of all sessions, whatever the protocol"
        return replace(form, inputs=form.inputs | {"mask": form.inputs["mask"] + advice})
