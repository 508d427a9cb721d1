"""What the speed benchmarks share."""

import time
from collections.abc import Callable, Iterable, Mapping
from itertools import cycle
from statistics import median
from typing import Any

import torch

from appbench import NextAppModule

Work = Callable[[], object]


def seconds(work: Work) -> float:
    began = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def side_by_side(works: Mapping[str, Work], rounds: int, warm_up: int) -> dict[str, float]:
    """Each one's median milliseconds. They take turns, so that a machine's moods fall on all alike."""
    times = [[seconds(work) for work in works.values()] for _ in range(warm_up + rounds)][warm_up:]
    return {name: 1000 * median(taken) for name, taken in zip(works, zip(*times, strict=True), strict=True)}


def training_step(model: NextAppModule, pairs: Iterable[Any]) -> Work:
    """The loss, its gradients and Adam's update, on each batch in turn."""
    optimizer, upcoming = torch.optim.Adam(model.parameters(), fused=True), cycle(pairs)

    def step() -> None:
        optimizer.zero_grad()
        model.loss(*next(upcoming)).backward()
        optimizer.step()

    return step
