"""Time a training step of `misapp` against `misapp-dgl` and against its own matrix products, on simulated windows.

Exits with 1 if `misapp` is less than twice as fast as `misapp-dgl`.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import cache
from itertools import cycle
from statistics import median
from typing import Any

import torch
from torch import nn

from appbench.models.misapp import MISApp
from appbench.models.misapp.reference import MISAppDGL
from appbench.running.process import configure_process
from datamodules import NextAppDataModule, open_dataset

REQUIRED = 2.0
BATCHES = 4

Step = Callable[[], None]


class Prebatched(MISAppDGL):
    """Pays nothing for graphs, not even to batch them. Shuffled training cannot do that, so it is a bound."""

    batch_graphs = cache(MISAppDGL.batch_graphs)


def training_step(model: MISApp, batches: list[Any]) -> Step:
    optimiser, upcoming = model.configure_optimizers(), cycle(batches)
    assert isinstance(optimiser, torch.optim.Optimizer)

    def step() -> None:
        optimiser.zero_grad()
        model.loss(*next(upcoming)).backward()
        optimiser.step()

    return step


def matmul_floor(model: MISApp) -> Step:
    """One row a sample through each weight matrix: its product, and the two of its backward pass."""
    weights = [layer.weight.detach() for layer in model.modules() if isinstance(layer, nn.Linear | type(model.apps))]
    inputs = {width: torch.randn(model.config.batch_size, width) for weight in weights for width in weight.shape}

    def step() -> None:
        for weight in weights:
            x = inputs[weight.shape[1]]
            y = x @ weight.T
            y @ weight
            y.T @ x

    return step


def interleaved(steps: dict[str, Step], rounds: int, clock: Callable[[], float]) -> dict[str, float]:
    """Each step's median milliseconds, after a pass over the batches that fills every cache."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(BATCHES + rounds):
        for name, step in steps.items():
            start = clock()
            step()
            times[name].append(1000 * (clock() - start))
    return {name: median(taken[BATCHES:]) for name, taken in times.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, help="default: torch's")
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    options = parser.parse_args()
    configure_process(options.threads)
    torch.manual_seed(0)

    data = NextAppDataModule(open_dataset("demo"), "paper")
    kinds = {"misapp": MISApp, "misapp-dgl": MISAppDGL, "misapp-dgl, prebatched": Prebatched}
    models = {name: kind(data.schema, kind.Config.parse({})) for name, kind in kinds.items()}
    dense = models["misapp"]
    batches = list(dense.view.loader(data.part("train"), torch.Generator().manual_seed(0)))[:BATCHES]
    steps = {name: training_step(model, batches) for name, model in models.items()} | {"floor": matmul_floor(dense)}
    ms = interleaved(steps, options.rounds, time.process_time if options.cpu_time else time.perf_counter)

    print(f"Simulated data: {data.schema.n_apps} apps, batch {len(batches[0][0])}, threads {torch.get_num_threads()}")
    for name, taken in ms.items():
        print(f"{name:24}{taken:7.1f} ms")
    speedup, bound = ms["misapp-dgl"] / ms["misapp"], ms["misapp-dgl, prebatched"] / ms["misapp"]
    print(f"misapp is {speedup:.2f} times as fast as misapp-dgl (required: {REQUIRED:g}); {bound:.2f} if prebatched")
    print(f"misapp takes {ms['misapp'] / ms['floor']:.2f} times its matmul floor")
    return int(speedup < REQUIRED)


if __name__ == "__main__":
    sys.exit(main())
