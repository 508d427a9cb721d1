"""Predicting apps by name: one record at a time, or for every user of a log at once."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from appbench.modeling.stream import Stream
from appbench.serving.reading import read_like, seconds
from appbench.serving.trained import Trained
from appbench.training.scoring import scored_batches
from datamodules.batches import NO_APP, STANDARD_COLUMNS, Event, Events, Signal
from datamodules.datasets.base import Dataset
from datamodules.datasets.own_log import OwnLog
from datamodules.datasets.own_log.kinds import is_left_out
from datamodules.errors import UserError
from datamodules.event_log import EventLog
from datamodules.log_options import LogOptions
from datamodules.module import signals_until, to_tensor
from datamodules.signals import KINDS, known_from
from datamodules.views import Part


class Suggestion(NamedTuple):
    app: str
    score: float
    probability: float | None
    """None for a model that only ranks."""


@dataclass
class _User:
    stream: Stream
    app: str | None = None
    latest: Event | None = None
    signalled: float = -math.inf
    used: set[int] = field(default_factory=set)

    def since_latest(self, now: int, what: str) -> int:
        gap = 0 if self.latest is None else now - self.latest.last
        if gap < 0:
            raise UserError(f"{what} is {-gap} s earlier than the user's last record. Give times in order.")
        return gap


class Predictor:
    """Keeps a state for each user, and gives the scores that evaluation would."""

    def __init__(self, trained: Trained) -> None:
        self.trained, self.model, self.protocol = trained, trained.model, trained.protocol
        self.apps = list(trained.vocabulary.apps)
        """The catalogue. That of a vocabulary-free model grows as it meets new apps."""
        self._app_ids, self._place_ids = _ids(self.apps), _ids(trained.vocabulary.places)
        self._context_ids = {name: _ids(values) for name, values in trained.vocabulary.context.items()}
        self._user_ids = _ids(trained.vocabulary.users)
        self._reading = LogOptions(**trained.vocabulary.reading)
        self._users: dict[str, _User] = {}

    @classmethod
    def load(cls, path: str | Path | None = None, model: Any = None) -> Self:
        """From a run folder or a results folder, as `appbench predict` does. With neither, the pretrained Habit."""
        return cls(Trained.open(path, model))

    @torch.inference_mode()
    def observe(
        self,
        app: str,
        time: datetime | float,
        user: str = "",
        place: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> None:
        """Take in one record. `time` is Unix seconds, or a datetime whose zone, if any, gives the local hour.

        The time zone and the left-out apps of the training log hold here too.
        `context` has values for the dataset's own columns. Any that it lacks are unknown.
        """
        now, local = seconds(time, self._reading)
        app, user = str(app), str(user)
        if app not in self._app_ids and is_left_out(app, self._reading):
            return
        state = self._state(user)
        latest, gap = state.latest, state.since_latest(now, "This record")
        if latest is not None and self.protocol.merges(app == state.app, gap):
            state.stream.extend(now)
            state.latest = latest.replace(last=now)
            return
        depth = 0 if latest is None or self.protocol.opens_session(gap) else latest.depth + 1
        surroundings = self.model.schema.unknown_context | self._context(context or {})
        event = Event(self._app(app), now, now, local, self._place(place), depth, **surroundings)
        state.stream.n_apps = len(self.apps)
        if latest is not None:  # the event before keeps the query that evaluation would have made
            state.stream.ask(latest.query_for(event) if self.protocol.query_at_target else None)
        state.stream.observe(event)
        state.app, state.latest = app, event
        state.used.add(event.app)

    @torch.inference_mode()
    def observe_signal(self, kind: str, time: datetime | float, app: str | None = None, user: str = "") -> None:
        """Take in a `notification` from an app, an app's `close`, `screen on` or `screen off`."""
        if kind not in KINDS:
            raise UserError(f"A signal's kind must be one of {', '.join(KINDS)}, not {kind!r}.")
        if app is not None and str(app) not in self._app_ids and is_left_out(str(app), self._reading):
            return
        state, now = self._state(str(user)), seconds(time, self._reading)[0]
        if now < state.signalled:
            raise UserError("This signal is earlier than the user's last. Give signals in order of time.")
        index, of_app = KINDS.index(kind), NO_APP if app is None else self._signal_app(str(app))
        state.signalled, state.stream.n_apps = now, len(self.apps)
        state.stream.observe_signal(Signal(known_from(now, index), index, of_app))

    @torch.inference_mode()
    def top(
        self,
        k: int = 5,
        user: str = "",
        at: datetime | float | None = None,
        place: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> list[Suggestion]:
        """The user's likeliest next apps, best first, if they open one `at` this time, `place` and `context`.

        What is left out is as at the user's latest record. A model must have been trained under `suggest` to be told.
        """
        state = self._users.get(str(user))
        if state is None or (latest := state.latest) is None:
            raise UserError(f"Nothing has been observed for the user {user!r}. Call `observe` first.")
        changes = self._context(context or {}) | ({} if place is None else {"place": self._place(place)})
        if at is not None:
            now, local = seconds(at, self._reading, latest.local - latest.first)
            state.since_latest(now, "The time asked for")
            changes |= {"first": now, "local": local}
        state.stream.n_apps = len(self.apps)
        state.stream.ask(latest.query_for(latest.replace(**changes)) if self._takes_query(bool(changes)) else None)
        return self._suggest(state.stream.scores(), list(state.used), k)

    def top_after(
        self, dataset: Dataset, k: int = 5, at: datetime | float | None = None
    ) -> dict[str, list[Suggestion]]:
        """Each user's likeliest apps at the end of a log, however short, or `at` a later time.

        It leaves `observe`'s states alone.
        """
        protocol = replace(self.protocol, min_events=1, max_session=2**31 - 1)
        log = read_like(self.trained.vocabulary.reading, dataset, protocol)
        app_ids, ends = np.array([self._app(name) for name in log.apps]), log.starts[1:]
        place = np.array([self._place(name) for name in [*log.places, None]])[log.place]
        columns = {name: log.columns[name] for name in STANDARD_COLUMNS} | {"app": app_ids[log.app], "place": place}
        columns |= {name: self._context_column(log, name) for name in self.model.schema.context}

        # Each user's last event is repeated, to stand in for the target that has yet to happen.
        targets = {name: column[ends - 1] for name, column in columns.items()}
        if at is not None:
            targets["first"], targets["local"] = self._times(at, log, dataset)
            targets["last"] = targets["first"]
        events = Events({name: to_tensor(np.insert(column, ends, targets[name])) for name, column in columns.items()})
        user = to_tensor(np.insert(log.user, ends, log.user[ends - 1]))
        events = events.with_queries(user) if self._takes_query(at is not None) else events
        starts = torch.from_numpy(log.starts) + torch.arange(len(log.starts))
        known = torch.tensor([self._user(name) for name in log.users])
        schema = replace(self.model.schema, n_apps=len(self.apps))
        signals = signals_until(log.signals, targets["last"], np.array([self._signal_app(name) for name in log.apps]))
        part = Part(events, user, starts, known, starts[1:] - 1, self.protocol.within_session, schema, *signals)
        rows = (row for scores, _ in scored_batches(self.model, part) for row in scores)
        answers = zip(log.users, rows, np.split(columns["app"], ends[:-1]), strict=True)
        return {name: self._suggest(scores, np.unique(used).tolist(), k) for name, scores, used in answers}

    def _state(self, user: str) -> _User:
        if user not in self._users:
            self._users[user] = _User(self.model.stream(len(self.apps), self._user(user), self.protocol.within_session))
        return self._users[user]

    def _takes_query(self, given: bool) -> bool:
        """Whether the model is told the moment. Pretrained weights serve both ways."""
        if self.protocol.query_at_target or (given and self.model.pretrained_on):
            return True
        if given:
            warnings.warn(
                f"{self.trained.name} was not trained with --protocol suggest, so it ignores when and where it is "
                "asked, and predicts as at the latest record.",
                stacklevel=4,
            )
        return False

    def _times(self, at: datetime | float, log: EventLog, dataset: Dataset) -> NDArray[np.int64]:
        """[2, users] `at` in Unix seconds, and on each user's clock."""
        reading = dataset.options if isinstance(dataset, OwnLog) and dataset.options.time_zone else self._reading
        latest = log.starts[1:] - 1
        times = np.array([seconds(at, reading, offset) for offset in log.offset[latest].tolist()]).T
        if (early := log.last[latest] - times[0]).max() > 0:
            user = log.users[early.argmax()]
            raise UserError(f"--at is {early.max():,} s before the last record of {user!r}. Give a later time.")
        return times

    def _suggest(self, scores: Tensor, used: list[int], k: int) -> list[Suggestion]:
        if k < 1:
            raise UserError("Ask for at least one app (--top).")
        chances = self.model.probabilities(scores) if self.model.gives_probabilities else None
        # To a vocabulary-free model, apps that the user has not opened are all alike, so naming one would be noise.
        apps = torch.tensor(sorted(used)) if self.model.vocabulary_free else torch.arange(len(scores))
        best = apps[scores[apps].argsort(descending=True, stable=True)[:k]].tolist()
        return [
            Suggestion(self.apps[app], float(scores[app]), None if chances is None else float(chances[app]))
            for app in best
            if scores[app] > -torch.inf
        ]

    def _app(self, name: str) -> int:
        if self.model.vocabulary_free and name not in self._app_ids:
            self._app_ids[name] = len(self.apps)
            self.apps.append(name)
        return self._app_ids.get(name, len(self.apps))

    def _signal_app(self, name: str) -> int:
        app = self._app(name)
        return app if app < len(self.apps) else NO_APP

    def _context(self, given: Mapping[str, Any]) -> dict[str, float]:
        return {name: self._context_value(name, value) for name, value in given.items()}

    def _context_value(self, name: str, value: Any) -> float:
        """A number, or the id of a category."""
        unknown = self.model.schema.unknown_context
        if name not in unknown:
            columns = ", ".join(unknown) or "none"
            raise UserError(f"The model has no context column {name!r}. Its columns are: {columns}.")
        if value is None:
            return unknown[name]
        if name in self._context_ids:
            ids, text = self._context_ids[name], str(value)
            spelled = text.lower() if isinstance(value, bool) else text.removesuffix(".0")  # as a file has it
            return ids.get(text, ids.get(spelled, unknown[name]))
        try:
            return float(value)
        except (TypeError, ValueError) as error:
            raise UserError(f"The context column {name!r} holds numbers, not {value!r}.") from error

    def _context_column(self, log: EventLog, name: str) -> NDArray[Any]:
        """One of a log's context columns, in the model's ids."""
        if name not in log.context:
            warnings.warn(f"The log lacks some of the model's context, so {name!r} is unknown.", stacklevel=2)
            return np.full(len(log), self._context_value(name, None))
        if name in log.context_names:
            values, index = [*log.context_names[name], None], log.context[name]
        else:
            numbers, index = np.unique(log.context[name], return_inverse=True)
            values = numbers.tolist()
        return np.array([self._context_value(name, value) for value in values])[index]

    def _user(self, name: str) -> int:
        return self._user_ids.get(name, self.model.schema.n_users)

    def _place(self, name: str | None) -> int:
        unknown = self.model.schema.n_places
        return unknown if name is None else self._place_ids.get(str(name), unknown)


def _ids(names: Iterable[str | None]) -> dict[str, int]:
    return {name: index for index, name in enumerate(names) if name is not None}
