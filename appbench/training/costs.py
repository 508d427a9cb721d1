"""Latency and memory of prediction."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from appbench.modeling.module import NextAppModule
from appbench.modeling.stream import Stream
from appbench.results.run import Costs
from appbench.training.hardware import describe_hardware
from appbench.training.memory import MB, PeakHeap, PeakMemory, tensor_bytes
from appbench.training.state_size import StateSize
from datamodules.batches import Event
from datamodules.views import Part

HISTORY = 2_600  # events fed in before timing, which fills the longest context of any model here
STEPS = 200
BATCH = 512


@torch.inference_mode()
def measure_costs(model: NextAppModule, part: Part, seconds: float = 0.5) -> Costs:
    """Profile on the user with the longest history. Each timing ends early once it has taken `seconds`."""
    user = int(part.starts.diff().argmax())
    start, end = part.starts[user : user + 2].tolist()
    events = part.events[start : min(end, start + HISTORY + STEPS)].rows()
    timed = min(STEPS, len(events) // 2)
    stream = model.stream(part.schema.n_apps, int(part.known_user[user]), part.within_session)
    streams_on = stream.device or model.device
    state_bytes, working_bytes = _catch_up(stream, events[:-timed], streams_on)
    latency = percentiles((partial(stream.step, event) for event in events[-timed:]), streams_on, seconds)

    # Consecutive events as targets, up to the last one streamed if there are enough before it.
    rows = (part.user[1:] == part.user[:-1]).nonzero()[:, 0] + 1
    chosen = rows[: max(BATCH, int((rows < start + len(events)).sum()))][-BATCH:]

    def predict_batch() -> None:
        for batch, _ in model.view.loader(replace(part, targets=chosen)):
            model(batch)

    batch_latency = percentiles([predict_batch] * 30, model.device, seconds)
    with PeakMemory(model.device) as peak:
        predict_batch()
    weight_bytes = tensor_bytes(model.state_dict().values())
    hardware = describe_hardware(model.device)
    if streams_on.type != model.device.type:
        hardware = f"{describe_hardware(streams_on)} for one event, and {hardware} for batches"
    return Costs(
        hardware,
        *latency,
        *batch_latency,
        inference_memory_mb=(weight_bytes + peak.bytes) / MB,
        prediction_memory_mb=(weight_bytes + state_bytes + working_bytes) / MB,
        state_bytes=state_bytes,
    )


def _catch_up(stream: Stream, events: list[Event], device: torch.device) -> tuple[int, int]:
    """Feed a fresh stream. Returns the bytes of its state, and the most that the last event and its scores took."""
    state = StateSize(stream)
    for event in events[:-3]:
        stream.observe(event)
    for event in events[-3:-1]:
        stream.step(event)  # the first does any work that was put off, and the second compiles an ordinary step
    with PeakMemory(device) as in_torch, PeakHeap() as outside:
        stream.step(events[-1])
    return state.bytes, in_torch.bytes + outside.bytes


def percentiles(calls: Iterable[Callable[[], object]], device: torch.device, seconds: float) -> tuple[float, float]:
    """The median and 95th percentile time of the calls, in ms. The first few warm up."""
    times: list[float] = []
    for call in calls:
        began = time.perf_counter()
        call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - began)
        if len(times) >= 6 and sum(times) > seconds:
            break
    median, slow = 1000 * np.percentile(times[max(1, len(times) // 10) :] or times, [50, 95])
    return float(median), float(slow)
