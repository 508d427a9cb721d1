"""What share of an `appbench bench` is not the models' own work. It takes that command's options, but not `--jobs`.

Models' work is their training steps, their scores, and what they fit or build without gradients. All else is overhead:
imports, loading, batching, Lightning, metrics, checkpoints, profiling, W&B and reports.
"""

import gc
import sys
import time
from collections.abc import Callable
from functools import wraps
from tempfile import TemporaryDirectory
from typing import Any

MOST = 0.10


class Stopwatch:
    """Adds up the time inside the methods that it watches. A call within another counts once."""

    def __init__(self) -> None:
        self.seconds, self.depth = 0.0, 0

    def watch(self, owner: type, name: str) -> None:
        method: Callable[..., Any] = getattr(owner, name)

        @wraps(method)
        def timed(*arguments: Any, **options: Any) -> Any:
            began, self.depth = time.perf_counter(), self.depth + 1
            try:
                return method(*arguments, **options)
            finally:
                self.depth -= 1
                self.seconds += (time.perf_counter() - began) * (self.depth == 0)

        setattr(owner, name, timed)


def main() -> int:
    began, models = time.perf_counter(), Stopwatch()
    from appbench.benchmark.imports import import_large

    gc.freeze()  # as the command does
    import_large("lightning")
    from appbench import NextAppModule, cli
    from appbench.modeling.registry import find_model, members
    from appbench.models.habit.features import PartFeatures

    from lightning.pytorch.plugins import Precision  # isort: skip

    models.watch(Precision, "optimizer_step")  # the loss, its gradients and the update
    models.watch(NextAppModule, "score")
    models.watch(PartFeatures, "__init__")
    for model in map(find_model, members("default")):
        if model.fit is not NextAppModule.fit:  # giving a model a `fit` of its own would change how it is run
            models.watch(model, "fit")
    with TemporaryDirectory() as out:
        if status := cli.main(["bench", "--out", out, *sys.argv[1:]]):
            return status
    total = time.perf_counter() - began
    share = 1 - models.seconds / total
    print(f"{total:.0f} s in all and {models.seconds:.0f} s in models: {share:.1%} is overhead (target: {MOST:.0%})")
    return int(share > MOST)


if __name__ == "__main__":
    sys.exit(main())
