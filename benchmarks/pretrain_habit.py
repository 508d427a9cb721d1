"""Remake the shipped weights: `python benchmarks/pretrain_habit.py [--gesis PATH] [--ubiqlog PATH]`."""

import argparse
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer

from appbench.models.habit.model import Habit
from appbench.models.habit.pretrained import WEIGHTS, save_pretrained
from appbench.models.habit.view import CandidateView
from appbench.training.process import configure_process, seed_generators
from datamodules import NextAppDataModule
from datamodules.errors import UserError
from datamodules.event_log import EventLog
from datamodules.preparation import open_dataset, prepare
from datamodules.protocol import PROTOCOLS
from datamodules.schema import Schema
from datamodules.signals import KINDS, NOTIFICATION, Signals
from datamodules.views import Part

CONFIG = Habit.Config(stride=1, batch_size=256, app_width=0, epochs=10, weight_decay=0.1)
TARGETS = {"suggest": 60_000, "launch": 45_000}  # the most from each log, so that UbiqLog does not drown GESIS
NEWCOMER_EVENTS, NEWCOMER_TARGETS = 40, 4_000
DAY = 86_400


def with_notifications(log: EventLog, random: np.random.Generator) -> EventLog:
    """Simulated notifications in place of the log's signals. Some announce a launch, and the rest come at any time.

    How many are of each kind differs by user and app, so the network has to learn that from each user's own past.
    """
    pairs, pair = np.unique(log.user.astype(np.int64) * len(log.apps) + log.app, return_inverse=True)
    notifies = (random.random(len(pairs)) < 0.4) & (random.random(len(log.users)) < 0.7)[pairs // len(log.apps)]
    announced_share = notifies * 0.8 * random.random(len(pairs)) ** 2
    ignored_per_launch = notifies * random.lognormal(-0.5, 1.3, len(pairs))
    log_delay = random.uniform(2.5, 6, len(pairs))

    announced = np.flatnonzero(random.random(len(log)) < announced_share[pair])
    ignored = np.repeat(np.arange(len(log)), random.poisson(ignored_per_launch[pair]))
    delays = 1 + random.lognormal(log_delay[pair[announced]], 1.5).astype(np.int64)
    events = np.concatenate([announced, ignored])
    time = log.first[events] - np.concatenate([delays, random.integers(-DAY, DAY, len(ignored))])
    order = np.lexsort((time, log.user[events]))
    kind = np.full(len(events), KINDS.index(NOTIFICATION))
    return replace(log, signals=Signals(log.user[events][order], time[order], kind, log.app[events][order]))


def as_newcomers(log: EventLog) -> EventLog:
    """Each user's events, dealt out to a series of new users. The real ones give too few first events to learn from."""
    position = log.position % NEWCOMER_EVENTS
    user = np.cumsum(position == 0) - 1
    return replace(log, user=user, users=list(map(str, range(user[-1] + 1))), depth=np.minimum(log.depth, position))


def training_parts(log: EventLog, random: np.random.Generator) -> Iterator[Part]:
    for protocol, most in TARGETS.items():
        for version, count in ((log, most), (as_newcomers(log), NEWCOMER_TARGETS)):
            version = replace(with_notifications(version, random), protocol=PROTOCOLS[protocol])
            part = NextAppDataModule(version).part("all")
            yield replace(part, targets=part.targets[np.sort(random.permutation(len(part))[:count])])


class Mixture:
    """The batches of several parts, in a new order for each epoch."""

    def __init__(self, view: CandidateView, parts: list[Part]) -> None:
        self.cuts = [(view.loader(part, torch.Generator()).cut, len(part)) for part in parts]

    def __len__(self) -> int:
        return sum(math.ceil(count / CONFIG.batch_size) for _, count in self.cuts)

    def __iter__(self) -> Iterator[Any]:
        pieces = [(cut, rows) for cut, count in self.cuts for rows in torch.randperm(count).split(CONFIG.batch_size)]
        for index in torch.randperm(len(pieces)).tolist():
            cut, rows = pieces[index]
            yield cut(rows)


def pretrain(logs: list[EventLog]) -> Habit:
    seed_generators(0)
    random = np.random.default_rng(0)
    model = Habit(Schema(0, 0, query_at_target=True, has_signals=True), CONFIG)
    parts = [part for log in logs for part in training_parts(log, random)]
    options: dict[str, Any] = dict.fromkeys(["logger", "enable_checkpointing", "enable_model_summary"], False)
    trainer = Trainer(accelerator="cpu", max_epochs=CONFIG.epochs, limit_val_batches=0, **options)
    trainer.fit(model, Mixture(CandidateView(model.statistics, CONFIG.batch_size, {}, horizon=CONFIG.horizon), parts))
    print(f"Trained on {sum(map(len, parts)):,} targets; loss {trainer.callback_metrics['train/loss']:.3f}")
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("gesis", "ubiqlog"):
        parser.add_argument(f"--{name}", metavar="PATH", help="its files; by default they are downloaded")
    paths = vars(parser.parse_args())
    configure_process(threads=1)
    try:
        public = [prepare(open_dataset(name, path), "launch") for name, path in paths.items()]
    except UserError as error:
        raise SystemExit(str(error)) from None
    save_pretrained(pretrain(public), public, WEIGHTS)
    print(f"Wrote {WEIGHTS}")
