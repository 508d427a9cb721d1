"""The training step of each window model at its default size, beside MISApp's and beside its own matmul floor.

Run `python benchmarks/speed/steps.py [MODEL ...]`. A step is the loss, its gradients and the optimiser's update, on 512
simulated windows. The floor is the step's matmul FLOPs over this machine's rate in one large matmul.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from appbench import UserError, WindowConfig
from appbench.modeling.registry import expand, find_model
from appbench.running.process import configure_process
from datamodules import NextAppDataModule, open_dataset

BATCH, REFERENCE = 512, "misapp"
MAX_TO_REFERENCE, MAX_TO_FLOOR = 3, 2.5
IN_PLACE_MATMUL = {torch.ops.aten.addmm_: lambda total, left, right, **_: 2 * left[0] * left[1] * right[1]}


def fastest(work: Callable[[], object], clock: Callable[[], float], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        start = clock()
        work()
        seconds.append(clock() - start)
    return min(seconds)


def training_step(name: str, data: NextAppDataModule) -> tuple[Callable[[], None], int]:
    """A step on one fixed batch, and the model's number of weights."""
    model_class = find_model(name)
    torch.manual_seed(0)
    model = model_class(data.schema, model_class.Config.parse({"batch_size": BATCH}))
    part = data.part(data.training_part(model))
    model.fit(part)
    pair = next(iter(model.view.loader(part, torch.Generator().manual_seed(0))))
    optimizer: Any = model.configure_optimizers()
    if isinstance(optimizer, dict):
        optimizer = optimizer["optimizer"]

    def step() -> None:
        optimizer.zero_grad()
        model.loss(*pair).backward()
        optimizer.step()

    return step, sum(weight.numel() for weight in model.parameters())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["all"])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=15, help="the best of this many steps counts")
    parser.add_argument("--cpu-time", action="store_true", help="compare CPU time on one thread, for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    configure_process(1 if options.cpu_time else options.threads)

    square = torch.randn(1024, 1024)
    rate = 2 * 1024**3 / fastest(lambda: square @ square, clock, options.repeats)
    data = NextAppDataModule(open_dataset("demo"))
    print(f"Simulated data, {data.schema.n_apps} apps; threads: {torch.get_num_threads()}; {rate / 1e9:.0f} GFLOP/s")
    print(f"{'model':14}{'params':>12}{'step ms':>9}{'floor ms':>10}{'/ misapp':>10}{'/ floor':>9}")
    reference, missed = 0.0, []
    for name in expand([REFERENCE, *options.models]):
        if not issubclass(find_model(name).Config, WindowConfig):
            continue
        step, params = training_step(name, data)
        with FlopCounterMode(display=False, custom_mapping=IN_PLACE_MATMUL) as counter:
            step()
        floor, seconds = counter.get_total_flops() / rate, fastest(step, clock, options.repeats)
        reference = reference or seconds
        if seconds > max(MAX_TO_REFERENCE * reference, MAX_TO_FLOOR * floor):
            missed.append(name)
        times = f"{seconds * 1e3:9.1f}{floor * 1e3:10.1f}"
        print(f"{name:14}{params:12,}{times}{seconds / reference:10.2f}{seconds / floor:9.2f}", flush=True)
    if missed:
        sys.exit(f"Over both {MAX_TO_REFERENCE} times MISApp and {MAX_TO_FLOOR} times the floor: {', '.join(missed)}.")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
