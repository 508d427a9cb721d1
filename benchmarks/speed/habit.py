"""Time Habit on one thread and simulated events.

One streamed prediction, state update included, is set beside MISApp's, and a training step on sampled candidates beside
one on all. Exits with 1 if either is the slower of its pair.
"""

import argparse
import sys
from functools import partial

import numpy as np
import torch
from timing import seconds, side_by_side, training_step

from appbench import Event, Schema
from appbench.modeling.portable import with_queries
from appbench.models.habit import Habit, UserState
from appbench.models.misapp import MISApp
from appbench.training.process import configure_process
from datamodules import NextAppDataModule, open_dataset, prepare

APPS, USED = 1_700, 100
TURN = 100  # predictions before the other model's turn


def simulated_events(count: int) -> list[Event]:
    """One user, whose apps follow Zipf's law and whose sessions hold five events."""
    random, popularity = np.random.default_rng(0), 1 / np.arange(1, USED + 1)
    app = random.choice(random.permutation(APPS)[:USED], count, p=popularity / popularity.sum())
    depth = np.arange(count) % 5
    first = 1_700_000_000 + np.cumsum(
        random.integers(10, 120, count) + (depth == 0) * random.integers(400, 4000, count)
    )
    return [Event(*row) for row in np.stack([app, first, first + 5, first, 0 * app, depth], 1).tolist()]


@torch.inference_mode()
def streaming_is_quicker(options: argparse.Namespace) -> bool:
    schema = Schema(APPS, 1, query_at_target=options.suggest)
    habit = Habit(schema, Habit.Config())
    models = {"habit": habit, "misapp": MISApp(schema, MISApp.Config())}
    streams = {name: model.eval().stream(APPS, 0, False) for name, model in models.items()}
    memory = habit.statistics.memory
    events = simulated_events(memory + options.rounds * TURN + 1)
    events = with_queries(events) if options.suggest else events[:-1]
    for stream in streams.values():
        for event in events[:memory]:
            stream.observe(event)
        stream.scores()

    times: dict[str, list[float]] = {name: [] for name in streams}
    for start in range(memory, len(events), TURN):
        for name, stream in streams.items():
            times[name] += [1000 * seconds(partial(stream.step, event)) for event in events[start : start + TURN]]

    print(f"Simulated events: {USED} apps used of {APPS:,}, after {memory:,} events")
    for name, taken in times.items():
        weights = sum(weight.numel() for weight in models[name].parameters())
        print(f"{name:8}median {np.median(taken):.3f} ms, p95 {np.percentile(taken, 95):.3f} ms, {weights:,} weights")
    print(f"Habit's state is {UserState(habit.statistics).records.nbytes:,} bytes per user")
    return bool(np.median(times["habit"]) < np.median(times["misapp"]))


def sampling_is_quicker(rounds: int) -> bool:
    data, steps = NextAppDataModule(prepare(open_dataset("demo"))), {}
    for name, config in {"sampled": Habit.Config(), "all": Habit.Config(stride=1)}.items():
        model = Habit(data.schema, config)
        part = data.part(data.training_part(model))
        # A small log would get smaller batches.
        cut = model.view.loader(part, torch.Generator()).cut
        steps[name] = training_step(model, [cut(torch.randperm(len(part))[: config.batch_size])])
    sampled, whole = side_by_side(steps, 5 * rounds, warm_up=3).values()
    print(f"A training step takes {sampled:.1f} ms, against {whole:.1f} on all candidates: {whole / sampled:.2f} times")
    return sampled < whole


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--suggest", action="store_true", help="tell both models the moment of asking")
    options = parser.parse_args()
    configure_process(1)
    return int(not all([streaming_is_quicker(options), sampling_is_quicker(options.rounds)]))


if __name__ == "__main__":
    sys.exit(main())
