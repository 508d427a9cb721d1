"""Each model's training step at its default size, beside MISApp's, and as a share of this machine's matmul rate.

A step is the loss, its gradients and the update, timed for each 512 simulated targets. Its floor is the time that its
weight matrices and long attention would take at the rate of one large product. Small batched products count as nothing.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from timing import Work, seconds, side_by_side, training_step
from torch.utils.flop_counter import FlopCounterMode

from appbench import SequenceConfig, UserError, WindowConfig
from appbench.modeling.config import TrainingConfig
from appbench.modeling.registry import find_model, members
from appbench.training.process import configure_process
from datamodules import NextAppDataModule, open_dataset, prepare
from datamodules.simulator import write_tsinghua

BATCH, REFERENCE = 512, "misapp"
MAX_TO_REFERENCE, MAX_TO_FLOOR = 3, 2.5


def attention_flops(query: list[int], key: list[int]) -> int:
    """The two products of causal attention, whose queries see half of the keys on average."""
    return 2 * torch.Size(query).numel() * key[-2]


def lstm_flops(x: list[int], from_input: list[int], from_state: list[int], *_: Any, **__: Any) -> int:
    return 2 * x[0] * x[1] * (torch.Size(from_input).numel() + torch.Size(from_state).numel())


aten = torch.ops.aten
FLOPS: dict[Any, Any] = {
    aten.bmm: lambda *_, **__: 0,
    aten.addmm_: lambda total, left, right, **_: 2 * left[0] * left[1] * right[1],
    aten.mkldnn_rnn_layer: lstm_flops,
    aten.mkldnn_rnn_layer_backward: lambda *shapes, **_: 2 * lstm_flops(*shapes),
    aten._scaled_dot_product_flash_attention_for_cpu: lambda query, key, *_, **__: attention_flops(query, key),
    aten._scaled_dot_product_flash_attention_for_cpu_backward: lambda _, q, k, *__, **___: 2 * attention_flops(q, k),
}


def step_of(name: str, data: NextAppDataModule) -> tuple[Work, int]:
    """A step on one fixed batch, and its number of targets. A batch of sequences keeps the model's own size."""
    model_class = find_model(name)
    torch.manual_seed(0)
    settings = {} if issubclass(model_class.Config, SequenceConfig) else {"batch_size": BATCH}
    model = model_class(data.schema, model_class.Config.parse(settings))
    part = data.part(data.training_part(model))
    model.fit(part)
    pair = next(iter(model.view.loader(part, torch.Generator().manual_seed(0))))
    return training_step(model, [pair]), len(pair[1].app)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="default: every model of `all`")
    parser.add_argument("--threads", type=int, help="default: torch's")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--large", action="store_true", help="Tsinghua's size, with its many apps and places")
    options = parser.parse_args()
    configure_process(options.threads)

    square = torch.randn(1024, 1024)
    rate = 2 * 1024**3 / min(seconds(lambda: square @ square) for _ in range(20))
    with TemporaryDirectory() as folder:
        dataset = open_dataset("tsinghua", write_tsinghua(Path(folder))) if options.large else open_dataset("demo")
        data = NextAppDataModule(prepare(dataset))
    print(f"Simulated data, {data.schema.n_apps} apps; threads: {torch.get_num_threads()}; {rate / 1e9:.0f} GFLOP/s")
    print(f"{'model':14}{'targets/s':>10}{'step ms':>9}{'floor ms':>10}{'/ misapp':>10}{'/ floor':>9}{'of rate':>9}")
    reference, missed = step_of(REFERENCE, data)[0], []
    for name in options.models or members("all"):
        settings = find_model(name).Config
        if not issubclass(settings, TrainingConfig):
            continue
        step, targets = step_of(name, data)
        with FlopCounterMode(display=False, custom_mapping=FLOPS) as counter:
            step()
        floor = 1000 * counter.get_total_flops() / rate
        own, misapp = side_by_side({"own": step, "reference": reference}, options.rounds, warm_up=2).values()
        own, floor = own * BATCH / targets, floor * BATCH / targets
        if issubclass(settings, WindowConfig | SequenceConfig) and own > max(
            MAX_TO_REFERENCE * misapp, MAX_TO_FLOOR * floor
        ):
            missed.append(name)
        times = f"{1000 * BATCH / own:10,.0f}{own:9.1f}{floor:10.1f}"
        print(f"{name:14}{times}{own / misapp:10.2f}{own / floor:9.2f}{floor / own:9.0%}", flush=True)
    if missed:
        sys.exit(f"Over both {MAX_TO_REFERENCE} times MISApp and {MAX_TO_FLOOR} times the floor: {', '.join(missed)}.")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
