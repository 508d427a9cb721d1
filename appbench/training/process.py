"""Settings of the whole process that make training quick, repeatable and quiet, and the choice of a device."""

import os
import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
import torch.utils.deterministic
from lightning.pytorch.utilities.seed import isolate_rng

from appbench.training.allocator import keep_freed_memory
from appbench.training.devices import usable_devices
from appbench.training.quiet import quiet

CPU = torch.device("cpu")


def configure_process(threads: int | None = None) -> None:
    """For good, and so only for processes that are appbench's own."""
    if threads is not None:
        torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # before torch starts its threads, which inherit it
    keep_freed_memory()


@contextmanager
def run_settings(threads: int | None = None) -> Iterator[None]:
    """Inside, torch is repeatable and Lightning quiet. Afterwards all is as it was, random generators included."""
    deterministic: Any = torch.utils.deterministic
    with ExitStack() as undo:
        undo.enter_context(isolate_rng(include_cuda=torch.cuda.is_initialized()))
        undo.enter_context(quiet("lightning.pytorch", "lightning.fabric"))
        undo.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module=r"lightning\..*")
        if threads is not None:
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        # Weight decay takes unused weights down to denormal numbers, on which Intel CPUs are many times slower.
        was_flushing = sys.float_info.min / 2 == 0
        undo.callback(torch.set_flush_denormal, was_flushing)
        torch.set_flush_denormal(True)
        if "CUBLAS_WORKSPACE_CONFIG" not in os.environ:
            undo.callback(os.environ.pop, "CUBLAS_WORKSPACE_CONFIG")
            os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        undo.callback(setattr, deterministic, "fill_uninitialized_memory", deterministic.fill_uninitialized_memory)
        undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        torch.set_deterministic_debug_mode("warn")
        deterministic.fill_uninitialized_memory = torch.backends.cudnn.benchmark = False
        yield


def seed_generators(seed: int) -> None:
    """Lightning's `seed_everything` does this too, but leaves the seed in the environment."""
    random.seed(seed)
    np.random.seed(seed)
    if torch.accelerator.is_available():
        torch.manual_seed(seed)
    else:  # `manual_seed` formats a traceback for each kind of device that has yet to start
        torch.default_generator.manual_seed(seed)


def find_devices(name: str) -> list[torch.device]:
    return [torch.device(each) for each in usable_devices(name)]
