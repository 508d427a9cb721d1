"""Models that sum up a user's past in a state, written once for both batches and streams."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor

from appbench.modeling import config as configs
from appbench.modeling.module import NextAppModule
from appbench.modeling.stream import Stream
from datamodules.batches import Event, Events, Histories, Signal, SignalColumns, Span
from datamodules.query import Query
from datamodules.schema import Schema
from datamodules.views import HistoryView, View


class StatefulModule[State](NextAppModule, ABC):
    """Write `start`, `update` and `predict`. None of them may change the state that it is given."""

    Config: ClassVar[type[configs.Config]] = configs.Config
    vocabulary_free = True
    gives_probabilities = False
    cost = 0.0

    def __init__(self, schema: Schema, config: Any) -> None:
        super().__init__(schema, config)
        self._carried: tuple[Span, State] | None = None

    @abstractmethod
    def start(self) -> State:
        """The state of a user with no events."""

    @abstractmethod
    def update(self, state: State, events: Events) -> State:
        """The state after these events too, of which there is at least one."""

    @abstractmethod
    def predict(self, state: State, events: Events, at: Tensor, n_apps: int) -> Tensor:
        """[len(at), n_apps] scores for what follows each of `events[at]`, whose `queries` say when it is asked for.

        The state is from just before `events`.
        """

    def predict_with_signals(
        self, state: State, events: Events, at: Tensor, n_apps: int, signals: SignalColumns
    ) -> Tensor:
        """Write this too to read signals. It is called in place of `predict`, with the user's up to the last query."""
        return self.predict(state, events, at, n_apps)

    @property
    def takes_signals(self) -> bool:
        return type(self).predict_with_signals is not StatefulModule.predict_with_signals

    @property
    def view(self) -> View:
        return HistoryView(span=512, batch_size=4096)

    def forward(self, batch: Histories) -> Tensor:
        return torch.cat([self._predict_span(span, batch.n_apps) for span in batch.spans])

    def _predict_span(self, span: Span, n_apps: int) -> Tensor:
        given = self._before(span), span.events[span.start :], span.at - span.start, n_apps
        return self.predict_with_signals(*given, span.signals) if self.takes_signals else self.predict(*given)

    def stream(self, n_apps: int, user: int, within_session: bool) -> Stream:
        return _StateStream(self, n_apps)

    def _before(self, span: Span) -> State:
        """The state at a span's start. It goes on from the last span's where it can, so a user costs linear time."""
        done, state = 0, self.start()
        if self._carried is not None:
            earlier, carried = self._carried
            if earlier.history == span.history and earlier.start <= span.start:
                done, state = earlier.start, carried
        if done < span.start:
            state = self.update(state, span.events[done : span.start])
        self._carried = span, state
        return state


class _StateStream[State](Stream):
    """Holds the latest event apart from the state, so that it can still be extended."""

    def __init__(self, model: StatefulModule[State], n_apps: int) -> None:
        super().__init__(n_apps)
        self.model, self.state = model, model.start()
        self.latest: Event | None = None
        self.signals: list[Signal] = []

    def observe(self, event: Event) -> None:
        if self.latest is not None:
            self.state = self.model.update(self.state, self._latest_columns())
        self.latest = event

    def extend(self, last: int) -> None:
        assert self.latest is not None
        self.latest = self.latest.replace(last=last)

    def ask(self, query: Query | None) -> None:
        assert self.latest is not None
        self.latest = self.latest.with_query(query)

    def observe_signal(self, signal: Signal) -> None:
        if self.model.takes_signals:
            self.signals.append(signal)

    def scores(self) -> Tensor:
        events, at = self._latest_columns(), torch.zeros(1, dtype=torch.long, device=self.model.device)
        if not self.model.takes_signals:
            return self.model.predict(self.state, events, at, self.n_apps)[0]
        signals = SignalColumns.stack(self.signals, self.model.device).until(events.queries.time[0])
        return self.model.predict_with_signals(self.state, events, at, self.n_apps, signals)[0]

    def _latest_columns(self) -> Events:
        assert self.latest is not None
        return Events.stack([self.latest], self.model.device)
