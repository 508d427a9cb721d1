"""Causal models over long histories, trained with a loss at every position."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from appbench.modeling import config as configs
from appbench.modeling.config import Count, TrainingConfig, between, choice
from appbench.modeling.module import NextAppModule
from appbench.modeling.portable import Portable, portable_windows
from appbench.modeling.stream import BufferedStream, Stream
from datamodules.batches import Event, Events, Windows
from datamodules.sequences import DAY, Sequences, SequenceView, WindowSequenceView
from datamodules.views import View, WindowView

__all__ = ["Cut", "SequenceConfig", "SequenceModule", "Sequences"]

Cut = Literal["history", "day", "window"]
"""The type of the setting `cut` in `SequenceConfig`."""


class SequenceConfig(TrainingConfig):
    """The settings of a model that reads sequences of events."""

    lr: PositiveFloat = between(3e-3, 2e-4, 1e-2, log=True)
    weight_decay: NonNegativeFloat = choice(0.0, [0.0, 1e-5, 1e-4, 1e-3])
    window: Count = choice(100, [50, 100, 200])
    """The most events that the model sees. A target is scored from at least half as many, if the user has them."""
    cut: Cut = "history"
    """Where sequences come from: the user's `history`, one `day` of it, or a `window` for each target.

    The last is what a window model sees, within a session if the protocol says so. It costs `window` times as much.
    """


class SequenceModule(NextAppModule):
    """Subclass this, nest a `Config`, and write `encode` and `decode`.

    A model whose scores need more than one state, such as the apps of the sequence, overrides `forward` instead.
    """

    Config: ClassVar[type[configs.Config]] = SequenceConfig

    def encode(self, batch: Sequences) -> Tensor:
        """[B, T, ...] a state for each position, from that event and earlier ones alone."""
        raise NotImplementedError(
            f"{type(self).__name__} needs `encode(batch)`, which gives a state for each position."
        )

    def decode(self, states: Tensor) -> Tensor:
        """States [targets, ...] -> scores [targets, apps]."""
        raise NotImplementedError(f"{type(self).__name__} needs `decode(states)`, which gives a score for each app.")

    def forward(self, batch: Sequences) -> Tensor:
        return self.decode(batch.at_targets(self.encode(batch)))

    @property
    def view(self) -> View:
        if self.config.cut == "window":
            return WindowSequenceView(self.config.window, self.config.batch_size)
        return SequenceView(self.config.window, self.config.batch_size, daily=self.config.cut == "day")

    def stream(self, n_apps: int, user: int, within_session: bool) -> Stream:
        return SequenceStream(self, n_apps, user, within_session)

    def portable(self) -> Portable:
        """It is called as a window model is, with the events that it should read."""
        form, view = portable_windows(_OnWindows(self)), self.view
        if not isinstance(view, SequenceView):
            return form
        source = "the latest event's local day" if view.daily else "all sessions"
        advice = (
            f". Give the latest events of {source}. For exactly the benchmark's scores, drop the oldest {view.stride}"
            " whenever a new event does not fit"
        )
        return replace(form, inputs=form.inputs | {"mask": form.inputs["mask"] + advice})


class SequenceStream(BufferedStream):
    """Keeps the sequence that evaluation would cut for the next target."""

    def observe(self, event: Event) -> None:
        if isinstance(self.view, SequenceView) and self.events:
            if self.view.daily and event.local // DAY != self.events[-1].local // DAY:
                self.events.clear()
            elif len(self.events) == self.view.length:
                for _ in range(self.view.stride):
                    self.events.popleft()
        super().observe(event)

    def scores(self) -> Tensor:
        return self.model(self.sequence(self.events))[0]

    def sequence(self, events: Sequence[Event]) -> Sequences:
        """A batch with one target, after the last of the events."""
        device, length = self.model.device, len(events)
        start, stop, user = torch.tensor([[0], [length], [self.user]], device=device)
        batch = Sequences.cut(Events.stack(events, device), start, stop, user, length, self.model.schema)
        return batch.replace(n_apps=self.n_apps)


class _OnWindows(nn.Module):
    """A sequence model with a window model's interface."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.schema, self.device = model, model.schema, model.device
        self.view = WindowView(model.config.window, batch_size=1)

    def forward(self, batch: Windows) -> Tensor:
        return self.model.forward(Sequences.from_windows(batch, self.schema))
