"""Habit on the shared module."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor
from torch.nn import functional as F

from appbench.modeling.config import Count, TrainingConfig, between, choice
from appbench.modeling.module import NextAppModule, State, cross_entropy
from appbench.modeling.portable import Portable
from appbench.modeling.stream import Stream
from appbench.models.habit.export import portable_scorer
from appbench.models.habit.sampling import sample_candidates
from appbench.models.habit.scorer import ABSENT, Keeper, Scorer, combine
from appbench.models.habit.state import UserState
from appbench.models.habit.statistics import RUNNERS_UP, Candidates, Statistics
from appbench.models.habit.view import CandidateView, TrainingLabels
from datamodules.batches import Event, Labels, Signal
from datamodules.query import Query
from datamodules.schema import Schema
from datamodules.views import Part, View

APP_DECAY = 2.0  # the weight decay of app embeddings, which overfit without much of it


class Habit(NextAppModule):
    """Ours: one small network scores each of a user's likeliest apps from that user's own statistics for it.

    It reads far more history than the window models: the user's last 2,048 events, with the query, context and
    notifications where the data has them. It cannot rank apps that are not among those events. It has no weights for
    any user and needs none for any app, so it runs on new ones.
    """

    class Config(TrainingConfig):
        memory: Count = 2048
        """How many of the user's latest events the statistics read."""
        candidates: Count = 24
        stride: Count = 6
        """Past the first few candidates, a training step scores one in this many; 1 for all. Scoring reads all."""
        width: Count = choice(64, [32, 64, 96])
        app_width: NonNegativeInt = choice(8, [0, 8, 16])
        """The width of an embedding of each app that it is trained on; 0 for none."""
        epochs: Count = choice(6, [4, 6, 10])
        lr: PositiveFloat = between(6e-3, 2e-3, 2e-2, log=True)
        weight_decay: NonNegativeFloat = between(0.2, 0.02, 1.0, log=True)
        query: bool = True
        """Under `suggest`, read when and where it is asked."""
        signals: bool = True
        """Read notifications."""
        calibrated: bool = True
        """Learn the chance that the next app is none of the candidates."""
        horizon: NonNegativeInt = 32
        """For eviction, also learn which apps are opened within this many launches; 0 for no such output."""
        without: Literal[
            "nothing", "frequency", "recency", "session", "clock", "transition", "rhythm", "dwell", "place", "context"
        ] = "nothing"
        """A group of features to hide from the network."""

    config: Config
    handicap: Tensor
    """How far each runner-up scores below the others."""
    reads_place: ClassVar[bool] = True
    vocabulary_free = True
    trains_on_all = True
    included_in = "default"
    cost = 0.45
    version = 2

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        self.statistics = Statistics(
            config.memory,
            config.candidates,
            query=config.query and schema.query_at_target,
            signals=config.signals and schema.has_signals,
            novelty=config.calibrated,
            context={name: categories is None for name, categories in schema.context.items()},
        )
        hidden = {config.without} if schema.has_place else {config.without, "place"}
        self.scorer = Scorer(self.statistics.features, config.width, hidden, schema.n_apps, config.app_width)
        self.keeper = Keeper(self.scorer.visible) if config.horizon else None
        self.register_buffer("handicap", torch.linspace(1, 5, RUNNERS_UP), persistent=False)
        self.min_epochs = self.max_epochs = config.epochs
        self._view = CandidateView(self.statistics, config.batch_size, catalogue=schema.apps, horizon=config.horizon)

    @classmethod
    def upgrade(cls, version: int, settings: dict[str, Any], state: State) -> tuple[dict[str, Any], State]:
        return settings | {"app_width": 0, "horizon": 0, "query": False, "signals": False, "calibrated": False}, state

    @property
    def view(self) -> View:
        return self._view

    def setup(self, stage: str) -> None:
        self._view = replace(self._view, cache={} if stage == "fit" else None)

    def teardown(self, stage: str) -> None:
        self.saved_s = sum(features.saved_s for features in (self._view.cache or {}).values())
        self._view = replace(self._view, cache=None)

    def forward(self, batch: Candidates) -> Tensor:
        outcomes = self.scorer.outcomes(batch.features.float(), batch.mask, batch.known)
        count, listed = batch.features.shape[1], batch.apps >= 0
        if self.statistics.novelty:
            # The runners-up share their chance by rank, and the other apps share theirs evenly.
            runners_up = outcomes[:, -2:-1] + (-self.handicap).where(listed[:, count:], ABSENT).log_softmax(1)
            others = outcomes[:, -1:] - (batch.n_apps - listed.sum(1, keepdim=True)).clamp(min=1).log()
        else:
            lowest = outcomes.where(batch.mask, torch.inf).amin(1, keepdim=True)
            runners_up, others = lowest - self.handicap, lowest - 10
        return _by_app(batch, torch.cat([outcomes[:, :count], runners_up], 1), others)

    def eviction_scores(self, batch: Candidates, scores: Tensor) -> Tensor:
        if self.keeper is None:
            return scores
        chances = self.keeper(batch.features.float()).sigmoid()
        return _by_app(
            batch, torch.cat([chances, -self.handicap.expand(len(chances), -1)], 1), scores.new_full((1, 1), -10)
        )

    def probabilities(self, scores: Tensor) -> Tensor:
        """They add up to less than 1 where the user has opened every app of the catalogue, as others exist."""
        return scores.exp() if self.statistics.novelty else super().probabilities(scores)

    def loss(self, batch: Candidates, labels: Labels) -> Tensor:
        target = labels.app[:, None]
        listed, position = (batch.apps == target).max(1)
        stride = self.config.stride if self.training else 1
        apps, features, known, weight = sample_candidates(batch, position.where(listed, -1), stride)
        mask, is_target = apps >= 0, apps == target
        outcomes = combine(*self.scorer.logits(features, mask, known, weight), batch.mask[:, -1:])
        found, position = is_target.max(1)
        outcome = position.where(found, len(weight) + ~listed)
        # A target is left out if the scorer has no outcome for it.
        scored = outcome < outcomes.shape[1]
        loss = cross_entropy(outcomes.where(scored[:, None], -torch.inf), outcome.where(scored, 0))
        if self.keeper is not None and isinstance(labels, TrainingLabels):
            opened = (apps[:, :, None] ^ labels.upcoming.int()[:, None]).amin(2) == 0  # far quicker than `any`
            counts = weight.where(~is_target, 1) * mask  # the target is in every sample
            total = F.binary_cross_entropy_with_logits(self.keeper(features), opened.float(), counts, reduction="sum")
            loss = loss + total / batch.mask.numel()
        return loss

    def configure_optimizers(self) -> OptimizerLRScheduler:
        if not self.learns:
            return None
        tables = [] if self.scorer.apps is None else self.scorer.apps.tables
        others = [weight for weight in self.parameters() if not any(weight is table for table in tables)]
        groups: list[dict[str, Any]] = [{"params": others}, {"params": tables, "weight_decay": APP_DECAY}]
        optimizer = torch.optim.AdamW(groups, self.config.lr, weight_decay=self.config.weight_decay, fused=True)
        steps = self.trainer.estimated_stepping_batches
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(10 * (step + 1), steps - step) / steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def stream(self, n_apps: int, user: int, within_session: bool) -> Stream:
        return HabitStream(self, n_apps)

    def portable(self) -> Portable:
        return portable_scorer(self)

    def history_lengths(self, part: Part) -> Tensor:
        return super().history_lengths(part).clamp(max=self.statistics.memory)


def _by_app(batch: Candidates, listed: Tensor, others: Tensor) -> Tensor:
    """[B, apps] from a score for each of `batch.apps`, and [B, 1] for all others."""
    columns = (batch.apps + 1).long()  # column 0 takes the absent
    return others.expand(len(listed), batch.n_apps + 1).scatter(1, columns, listed)[:, 1:]


class HabitStream(Stream):
    def __init__(self, model: Habit, n_apps: int) -> None:
        super().__init__(n_apps)
        self.model, self.state = model, UserState(model.statistics)
        self.query: Query | None = None

    def observe(self, event: Event) -> None:
        self.state.observe(event)
        self.query = None

    def extend(self, last: int) -> None:
        self.state.extend(last)

    def ask(self, query: Query | None) -> None:
        self.query = query

    def observe_signal(self, signal: Signal) -> None:
        self.state.observe_signal(signal)

    def scores(self) -> Tensor:
        return self.model.forward(self.state.candidates(self.n_apps, self.query).to(self.model.device))[0]
