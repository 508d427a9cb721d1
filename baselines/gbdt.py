from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

import appbench
from appbench import (
    SIGNAL_KINDS,
    Count,
    Events,
    Part,
    Schema,
    SignalColumns,
    StatefulModule,
    UserError,
    between,
    choice,
)
from appbench.nn import WAITS, counting, kinds_of_wait
from baselines.frecency import fading_shares
from baselines.markov import followers, renumber

if TYPE_CHECKING:
    from lightgbm import Booster

HALF_LIVES = 2, 16, 128  # events
UNLIKELY = 1e-5  # the chance of an app that is no candidate


class GBDT(StatefulModule[Events | None]):
    """Gradient-boosted trees on counts from the user's own past: what an engineer would try first.

    A baseline of ours, on LightGBM (Ke et al., 2017). The trees predict, for each candidate app, whether it comes next.
    No feature is the id of an app or user, so they carry over to any log.

    A candidate's features are its count, its recent shares of use, and the events and seconds since its last use.
    Others say how often it followed the latest one and two apps, came at this position in a session, and came at the
    query's part of the day, kind of day, place, context and wait. The trees also see the latest event's duration, the
    pause before it and its position in the session; the query's hour and wait; and the time since each kind of signal
    and since the app's own notification.
    """

    class Config(appbench.Config):
        trees: Count = between(150, 50, 600, log=True)
        leaves: Annotated[int, Field(ge=2)] = choice(31, [7, 15, 31, 63])
        learning_rate: PositiveFloat = between(0.05, 0.02, 0.2, log=True)
        leaf_size: Count = between(200, 20, 1000, log=True)
        """The fewest rows in a leaf. A row is one candidate for one target."""
        l2: NonNegativeFloat = choice(10.0, [0.0, 10.0, 100.0])
        """The penalty on the leaves' values."""
        candidates: Count = 24
        """How many of the user's apps the trees score: those used most of late. The others follow in that order."""
        max_targets: Count = 200_000
        """A larger training part is sampled down to this, which bounds memory."""

    config: Config
    requires = ("lightgbm",)
    reads_place = True
    gives_probabilities = True
    cost = 0.3

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        self.booster: Booster | None = None
        self.numeric = [name for name, count in schema.context.items() if count is None]
        self.quartiles = nn.Buffer(torch.zeros(len(self.numeric), 3), persistent=bool(self.numeric))

    @classmethod
    def runs_on(cls, device: torch.device) -> bool:
        return device.type == "cpu"

    def fit(self, train: Part) -> None:
        import lightgbm

        for name, quartiles in zip(self.numeric, self.quartiles, strict=True):
            values = train.events.columns[name][:: 1 + len(train.events) // 2**20]
            quartiles.copy_(values.nanquantile(torch.tensor([0.25, 0.5, 0.75])).nan_to_num())
        rows, is_next = self.training_rows(train)
        settings = {
            "objective": "binary",
            "num_leaves": self.config.leaves,
            "learning_rate": self.config.learning_rate,
            "min_data_in_leaf": self.config.leaf_size,
            "lambda_l2": self.config.l2,
            "feature_fraction": 0.7,
            "max_bin": 63,
            "seed": int(torch.randint(2**31, ())),
            "deterministic": True,
            "force_row_wise": True,  # or LightGBM picks a layout by timing both
            "num_threads": torch.get_num_threads(),
            "verbosity": -1,
        }
        self.booster = lightgbm.train(settings, lightgbm.Dataset(rows.numpy(), is_next.numpy()), self.config.trees)

    def training_rows(self, train: Part) -> tuple[Tensor, Tensor]:
        """The features [rows, features] of each training target's candidates, and whether each [rows] came next."""
        sample = train.targets[torch.randperm(len(train))[: self.config.max_targets]].sort().values
        rows, is_next = [], []
        for batch, labels in self.view.loader(replace(train, targets=sample)):
            for span, target in zip(batch.spans, labels.app.split([len(s.at) for s in batch.spans]), strict=True):
                candidates = Candidates(span.events, span.at, self.config.candidates)
                rows.append(self.features(candidates, span.signals))
                is_next.append((candidates.apps == target[:, None])[candidates.is_real])
        return torch.cat(rows), torch.cat(is_next)

    def features(self, candidates: Candidates, signals: SignalColumns) -> Tensor:
        """[real candidates, features]"""
        context = {name: getattr(candidates.history.queries, name) for name in self.schema.context}
        for name, quartiles in zip(self.numeric, self.quartiles, strict=True):
            context[name] = torch.bucketize(context[name], quartiles).where(~context[name].isnan(), -1)
        features = candidates.features(list(context.values()))
        if self.schema.has_signals:
            features = torch.cat([features, candidates.signal_features(signals)], 2)
        return features[candidates.is_real]

    def start(self) -> Events | None:
        return None  # the events so far

    def update(self, state: Events | None, events: Events) -> Events:
        if state is None:
            return events
        return Events({name: torch.cat([state.columns[name], new]) for name, new in events.columns.items()})

    def predict(self, state: Events | None, events: Events, at: Tensor, n_apps: int) -> Tensor:
        return self.predict_with_signals(state, events, at, n_apps, SignalColumns.stack())

    def predict_with_signals(
        self, state: Events | None, events: Events, at: Tensor, n_apps: int, signals: SignalColumns
    ) -> Tensor:
        if self.booster is None:
            raise UserError("gbdt has no trees yet. Call its `fit` with the training part first.")
        history = self.update(state, events)
        candidates = Candidates(history, at + len(history) - len(events), self.config.candidates)
        rows = self.features(candidates, signals).numpy()
        predicted = torch.from_numpy(np.asarray(self.booster.predict(rows, num_threads=torch.get_num_threads())))

        chances = torch.full((len(at), n_apps), UNLIKELY)
        chances[:, candidates.used] *= 1 + (1 / candidates.rank).where(candidates.counts > 0, 0)
        target = candidates.is_real.nonzero()[:, 0]
        chances[target, candidates.apps[candidates.is_real]] += predicted.float()
        return chances.log()

    def get_extra_state(self) -> Tensor:
        """The trees in LightGBM's text format, as bytes."""
        text = "" if self.booster is None else self.booster.model_to_string()
        return torch.tensor(np.frombuffer(text.encode(), np.uint8))

    def set_extra_state(self, state: Any) -> None:
        import lightgbm

        self.booster = lightgbm.Booster(model_str=state.numpy().tobytes().decode()) if len(state) else None


class Candidates:
    """The apps that a user has used most of late, at each of some positions in their history."""

    def __init__(self, history: Events, at: Tensor, count: int) -> None:
        self.history, self.at = history, at
        self.used, self.sequence = renumber(history.app)
        self.counts = self.count(counting.frequency)  # [targets, used apps], as are the next three
        self.events_since = -self.count(counting.recency)
        self.shares = [fading_shares(self.sequence, at, len(self.used), half_life) for half_life in HALF_LIVES]
        order = (sum(self.shares) + 1e-6 / (1 + self.events_since)).argsort(descending=True, stable=True)
        self.rank = order.argsort() + 1
        self.columns = order[:, :count]  # [targets, candidates], as are the next two
        self.apps = self.used[self.columns]
        self.is_real = self.counts.gather(1, self.columns) > 0  # false while the user has used too few apps

    def count(self, rule: counting.Rule) -> Tensor:
        return torch.from_numpy(rule(counting.NO_PAST, self.sequence.numpy(), self.at.numpy(), len(self.used)))

    def features(self, context: Sequence[Tensor] = ()) -> Tensor:
        """[targets, candidates, features]. `context` has further categories for the query after each event."""
        history, at, width = self.history, self.at, len(self.used)
        queries, waits = history.queries, kinds_of_wait(history)
        now, before = history[at], history[(at - 1).clamp(min=0)]
        last_use = (at[:, None] - self.events_since).clamp(min=0).long()
        seconds_since = queries.time[at, None] - history.last[last_use]
        recency_rank = self.events_since.argsort(stable=True).argsort()
        of_app = [self.counts, *self.shares, self.events_since, seconds_since, recency_rank]
        of_moment = [at, queries.hour[at], now.depth, now.last - now.first, now.first - before.last]
        of_moment.append(queries.time[at] - now.last)

        previous = F.pad(self.sequence[:-1] + 1, (1, 0))
        contexts = [self.sequence, previous * width + self.sequence, queries.hour // 3, queries.weekday // 5]
        contexts += [queries.place, history.depth.clamp(max=3), waits, self.sequence * (len(WAITS) + 1) + waits]
        for each in [*contexts, *context]:
            counts = followers(each, self.sequence, at, width)
            of_app.append(counts / counts.sum(1, keepdim=True).clamp(min=1))
            of_moment.append(counts.sum(1))

        columns = [values.gather(1, self.columns).float() for values in of_app]
        columns += [values[:, None].float().expand_as(self.columns) for values in of_moment]
        return torch.stack(columns, 2)

    def signal_features(self, signals: SignalColumns) -> Tensor:
        """[targets, candidates, features] seconds since the app's own notification, and since each kind of signal."""
        now = self.history[self.at].queries.time[:, None]
        notified = signals[signals.kind == SIGNAL_KINDS.index("notification")]
        own = _seconds_since(notified.app, notified.time, self.apps, now)
        of_kind = _seconds_since(signals.kind, signals.time, torch.arange(len(SIGNAL_KINDS)).expand(len(now), -1), now)
        last_use = (self.at[:, None] - self.events_since.gather(1, self.columns)).clamp(min=0).long()
        is_unseen = own < now - self.history.last[last_use]
        return torch.cat([torch.stack([own, is_unseen], 2), of_kind[:, None].expand(*own.shape, -1)], 2)


def _seconds_since(group: Tensor, time: Tensor, wanted: Tensor, now: Tensor) -> Tensor:
    """From the latest `time` of each `wanted` group that is at or before `now`; NaN where there is none."""
    apart = 2**40  # seconds that keep the groups apart in one sorted key
    keys = F.pad((group * apart + time).sort().values, (1, 0), value=-4 * apart)
    asked = wanted * apart + now
    seconds = asked - keys[torch.searchsorted(keys, asked, right=True) - 1]
    return seconds.float().where(seconds < apart // 2, torch.nan)
