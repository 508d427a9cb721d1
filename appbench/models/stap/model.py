"""STAP as a model: its settings, its shuffle and its optimiser."""

from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from appbench import Count, Histories, Schema, Span, UserError, between, choice
from appbench.models.stap.base import IndexTransformer
from appbench.models.stap.network import STAPNetwork
from appbench.models.stap.settings import Even, SharedSettings
from appbench.models.stap.shuffle import RealIds, Shuffle


class Recipe(NamedTuple):
    spread: float
    """Of the weights that start near zero."""
    vector_pace: float
    """The learning rate of everything but the blocks' matrices, over that of those."""
    last_read_pace: float
    """The same for the last attention's output, which must outgrow the current app's vector in the residual stream."""


RECIPES = {"plain": Recipe(0.05, 1, 1), "quick": Recipe(0.002, 5, 60)}


class Settings(SharedSettings):
    """The paper's sizes were not available, so the defaults are ours, chosen for a CPU."""

    lr: PositiveFloat = between(3e-3, 1e-3, 6e-3, log=True)
    weight_decay: NonNegativeFloat = between(0.05, 0.005, 0.5, log=True)
    batch_size: Count = 1024
    """Events in a training step, which always holds at least one window."""
    epochs: Count = 24
    recipe: Literal["plain", "quick"] = "quick"
    """`plain` has one learning rate. `quick` starts nearer zero and gives some weights higher rates."""

    indices: Count = 200
    shuffle: bool = True
    """Without it, an app's index is its real id, and the model has a fixed vocabulary."""
    map_for: Literal["user", "window"] = "user"
    """What gets a map of its own in each epoch at the full context. The curriculum's shorter windows always do."""

    width: Count = choice(128, [128, 256])
    head_width: Even = 64
    hidden: Count = 128


class STAP(IndexTransformer):
    """A long-context Transformer over randomly shuffled app indices, which needs no vocabulary.

    Re-implemented from the abstract and figure captions of Fan and Liu (arXiv 2605.29863); neither the paper's body nor
    code was available.

    From the paper: each app is replaced by a learned index, under a random map for each user and epoch. There are two
    tokens for each use of an app, pre-norm RMSNorm and SwiGLU blocks, RoPE on timestamps, and streaming with two
    overlapping KV caches (ISWI).

    Our choices: all sizes, the time features, an output tied to the input embeddings, and logits only for the indices
    in use. A close token has the time of the event's last record, unless the true close is known by the query. The
    training recipe is ours too: groups of weights have different learning rates, and training starts on short windows,
    each with its own map over fewer indices.
    """

    Config = Settings
    config: Settings

    included_in = "default"
    cost = 5.0
    reads_closes = True
    shortest_window = 32

    def __init__(self, schema: Schema, config: Settings) -> None:
        super().__init__(schema, config)
        self.vocabulary_free = config.shuffle  # type: ignore[misc]
        size = config.indices if config.shuffle else schema.n_apps + 1
        self.network = STAPNetwork(config, size, RECIPES[config.recipe].spread)

    def forward(self, batch: Histories) -> Tensor:
        if not self.config.shuffle and batch.n_apps != self.schema.n_apps:
            raise UserError("Without its shuffle, STAP has a fixed vocabulary and cannot transfer. Set shuffle=true.")
        return super().forward(batch)

    def training_shuffle(self, span: Span) -> Shuffle:
        config, length = self.config, self.training_span
        if not config.shuffle:
            return RealIds(self.schema.n_apps)
        if length < 2 * config.stride:
            return Shuffle(torch.randperm(min(length, config.indices)).tolist())
        if config.map_for == "window":
            return Shuffle(torch.randperm(config.indices).tolist())
        random = np.random.default_rng([torch.initial_seed(), self.epoch or 0, span.user])
        shuffle = Shuffle(random.permutation(config.indices).tolist())
        for app in span.events[: span.start].app.tolist():  # so that an app has one index in all the user's windows
            shuffle.use(app)
        return shuffle

    def evaluation_shuffle(self) -> Shuffle:
        return super().evaluation_shuffle() if self.config.shuffle else RealIds(self.schema.n_apps)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        lr, decay = self.config.lr, self.config.weight_decay
        _, vector_pace, last_read_pace = RECIPES[self.config.recipe]
        last_read: dict[str, Any] = {"params": [], "peak": lr * last_read_pace, "weight_decay": decay / last_read_pace}
        matrices: dict[str, Any] = {"params": [], "peak": lr, "weight_decay": decay}
        vectors: dict[str, Any] = {"params": [], "peak": lr * vector_pace, "weight_decay": 0.0}
        for name, weight in self.network.named_parameters():
            if name == f"blocks.{self.config.layers - 1}.out.weight":
                last_read["params"].append(weight)
            elif name.startswith("blocks.") and weight.ndim == 2:
                matrices["params"].append(weight)
            else:
                vectors["params"].append(weight)
        return torch.optim.AdamW([matrices, last_read, vectors], betas=(0.9, 0.98), fused=True)
