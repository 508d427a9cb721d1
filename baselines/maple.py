import math
import os
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from appbench import Count, Labels, Part, Schema, UserError, Windows, between, choice, cross_entropy
from appbench.nn import Dropout, LongWindowConfig, LongWindowModel, QueryConfig, cluster

WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
WORDS = "<pad>", "</s>", "category", "app", *WEEKDAYS, *map(str, range(24))  # all that a prompt uses of T5's own
START, END, CATEGORY, APP, MONDAY = range(5)
MIDNIGHT = MONDAY + 7
FREQUENT = 64  # apps that describe the others, when groups stand in for categories


class MAPLE(LongWindowModel):
    """T5, fine-tuned first to name the next app's category and then the app.

    Khaokaew et al., "MAPLE" (IMWUT 2024). A prompt holds the same facts as the source's, without the surrounding
    sentences: the user's app list, the task, the weekday, the hour, the place's main kind of point of interest, and the
    latest 15 apps. The source's app list includes the target, even in its test examples. Ours has only apps seen so
    far: the most used of the last `history` events. Each app, category and kind is one added token, and an app's vector
    includes its category's. So ranking by likelihood is one decoder step over those tokens, in place of beam search.
    The stages last 1 and 3 epochs, not 3 and 3. Where the data has no categories, model-labelled groups stand in: apps
    are clustered by the hours at which they are opened in training, and by the apps that they follow.

    It reads what the prompt holds and the apps' categories, across sessions under every protocol. The prompt's time and
    place are the query's.
    """

    class Config(LongWindowConfig, QueryConfig):
        window: Count = choice(15, [8, 15, 32])
        history: NonNegativeInt = 1024
        """How many events back the app list goes. With 0 there is no list."""
        listed_apps: Count = choice(32, [16, 32, 64])
        """The most apps in that list."""
        weight_decay: NonNegativeFloat = choice(0.0, [0.0, 0.01, 0.1])
        """AdamW's, which acts far more gently than Adam's."""
        checkpoint: str = "google-t5/t5-small"
        """A T5 model on the Hugging Face Hub, or a folder that holds one."""
        category_epochs: NonNegativeInt = 1
        app_epochs: Count = 3
        groups: Count = 16
        """How many, where the data has no categories."""
        lr: PositiveFloat = between(3e-4, 1e-4, 1e-3, log=True)
        token_lr: PositiveFloat = 3e-3
        """For the added tokens, which start from nothing."""
        batch_size: Count = 32

    config: Config
    included_in = "none"
    requires = ("transformers",)
    reads_place = True
    adaptation = True
    cost = 100.0
    version = 2

    def __init__(self, schema: Schema, config: Config) -> None:
        super().__init__(schema, config)
        self.min_epochs = self.max_epochs = config.category_epochs + config.app_epochs
        self.task = APP  # what training is on
        self.t5, words, self.scale = _load(config.checkpoint)
        width, categories = words.shape[1], schema.n_categories or config.groups
        self.words = nn.Parameter(words)
        sizes = {"apps": schema.n_apps + 2, "categories": categories + 2, "kinds": schema.poi.shape[1] + 1}
        self.added = nn.ParameterDict({name: torch.randn(size, width) * 0.5**0.5 for name, size in sizes.items()})
        self.category = nn.Buffer(torch.full((schema.n_apps + 2,), categories))
        if schema.has_categories:
            self.category.copy_(schema.app_category)
        if schema.has_poi:
            unknown = schema.poi.shape[1]
            kind = F.normalize(schema.poi, p=1, dim=0).argmax(1).where(schema.poi.any(1), unknown)
            self.kind = nn.Buffer(F.pad(kind, (0, 2), value=unknown), persistent=False)  # what stands out at a place

    @classmethod
    def upgrade(cls, version: int, settings: dict[str, Any], state: dict[str, Any]) -> tuple[Any, Any]:
        """Version 1 had no app list and no query."""
        return settings | {"history": 0, "query": False}, state

    def fit(self, train: Part) -> None:
        self.epoch_steps = math.ceil(len(train) / self.config.batch_size)
        if not self.schema.has_categories:
            apps, groups = group_apps(train, self.config.groups)
            self.category[apps] = groups

    def app_list(self, batch: Windows) -> tuple[Tensor, Tensor]:
        """[B, listed] the user's most used apps, the commonest last, and which of them the user has used at all."""
        counts = torch.zeros(len(batch), batch.n_apps + 2, dtype=torch.long, device=batch.app.device)
        counts = counts.scatter_add(1, batch.app, torch.ones_like(batch.app))[:, : batch.n_apps]
        order = counts * batch.n_apps - torch.arange(batch.n_apps, device=counts.device)  # ties go to the lower id
        apps = order.topk(min(self.config.listed_apps, batch.n_apps)).indices.flip(1)
        return apps, counts.gather(1, apps) > 0

    def answer(self, batch: Windows, task: int) -> Tensor:
        """[B, categories + 2] or [B, apps + 2] the logits of the decoder's first token."""
        tokens = self.added["categories"] * self.scale
        if task == APP:
            tokens = F.embedding(self.category, tokens) + self.added["apps"] * self.scale
        now, window, end = self.config.moment(batch), self.latest(batch), self.words[END].expand(len(batch), 1, -1)
        said = [torch.full_like(now.place, task), MONDAY + now.weekday, MIDNIGHT + now.hour]
        prompt = [F.embedding(torch.stack(said, 1), self.words)]
        if self.schema.has_poi:
            prompt.append(F.embedding(self.kind[now.place, None], self.added["kinds"]) * self.scale)
        prompt += [F.embedding(window.app if task == APP else self.category[window.app], tokens), end]
        x = torch.cat(prompt, 1)  # [B, prompt, width]
        real = F.pad(window.mask, (x.shape[1] - self.config.window - 1, 1), value=True)
        if task == APP and self.config.history:
            listed, is_listed = self.app_list(batch)
            x = torch.cat([F.embedding(listed, tokens), end, x], 1)
            real = torch.cat([is_listed, F.pad(real, (1, 0), value=True)], 1)
        start = self.words[START].expand(len(batch), 1, -1)
        state = self.t5(inputs_embeds=x, attention_mask=real, decoder_inputs_embeds=start, use_cache=False)[0][:, 0]
        return state * x.shape[2] ** -0.5 @ tokens.T

    def forward(self, batch: Windows) -> Tensor:
        return self.answer(batch, APP)[:, : self.schema.n_apps]

    def on_train_epoch_start(self) -> None:
        last_epoch = (self.trainer.max_epochs or 0) - 1  # it is on apps, however low the cap
        on_categories = (self.epoch or 0) < min(self.config.category_epochs, last_epoch)
        self.task = CATEGORY if on_categories else APP

    def loss(self, batch: Windows, labels: Labels) -> Tensor:
        if self.task == CATEGORY:
            return cross_entropy(self.answer(batch, CATEGORY), self.category[labels.app])
        return super().loss(batch, labels)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        pretrained = {"params": [self.words, *self.t5.parameters()]}
        added: dict[str, Any] = {"params": list(self.added.parameters()), "lr": self.config.token_lr}
        adam = torch.optim.AdamW([pretrained, added], self.config.lr, weight_decay=self.config.weight_decay, fused=True)
        decay = torch.optim.lr_scheduler.LinearLR(adam, 1, 0, self.min_epochs * self.epoch_steps)
        return {"optimizer": adam, "lr_scheduler": {"scheduler": decay, "interval": "step"}}

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        nn.utils.clip_grad_norm_(self.parameters(), 1.0)


def group_apps(train: Part, count: int) -> tuple[Tensor, Tensor]:
    """The apps among the training targets, and a group for each: k-means on the hours and apps that they follow."""
    before = train.events[train.targets - 1]
    apps, row = train.events.app[train.targets].unique(return_inverse=True)
    rank = before.app.bincount().argsort(descending=True, stable=True).argsort()
    columns = torch.stack([before.hour, 24 + rank[before.app].clamp(max=FREQUENT)], 1)
    size = 24 + FREQUENT + 1
    profiles = (row[:, None] * size + columns).flatten().bincount(minlength=len(apps) * size).view(-1, size)
    return apps, cluster(F.normalize(profiles.sqrt()), count)[0]


def _load(checkpoint: str) -> tuple[nn.Module, Tensor, float]:
    """T5 without its vocabulary, the vectors of `WORDS`, and the spread of its vectors' values."""
    from transformers import AutoTokenizer, T5Model
    from transformers.utils import logging

    offline = os.environ.get("APPBENCH_OFFLINE", "") not in ("", "0")
    logging.disable_progress_bar()
    try:
        t5 = T5Model.from_pretrained(checkpoint, local_files_only=offline, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(checkpoint, local_files_only=offline)
    except (OSError, ValueError) as error:
        cause = "APPBENCH_OFFLINE forbids downloads" if offline else "it could not be downloaded"
        raise UserError(
            f"The T5 model {checkpoint} is not on this machine, and {cause}.\n"
            "Fetch it from huggingface.co, and give its folder as the setting `checkpoint` of maple."
        ) from error
    vocabulary = t5.shared.weight.detach()
    words = torch.stack([vocabulary[tokenizer.encode(word, add_special_tokens=False)].mean(0) for word in WORDS])
    t5.set_input_embeddings(nn.Identity())
    for block in list(t5.modules()):
        if isinstance(getattr(block, "dropout", None), nn.Dropout):
            block.dropout = Dropout(t5.config.dropout_rate)
    return t5.train(), words, float(vocabulary.std())
