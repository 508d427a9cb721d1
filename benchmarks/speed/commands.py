"""Each command and its Python twin, in a new process, on the small `demo` and on full-size simulated LSApp.

Times are set against a Python that only imports Lightning. A command that runs no model must take under 0.4 of that.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from datamodules.simulator import write_lsapp

MOST = 0.4
MODELS = "rules,dlinear"


@dataclass(frozen=True)
class Job:
    name: str
    arguments: list[str]
    """Python's."""
    runs_models: bool = False


def jobs(dataset: str, path: str | None) -> Iterator[Job]:
    """In order, since most need what an earlier one has left."""
    data, given = f"--dataset {dataset}" + (f" --data {path}" if path else ""), f"{dataset!r}, data={path!r}"
    train = f"{data} --models {MODELS} --epochs 1 --out out"
    options = f"{given}, models={MODELS!r}, epochs=1, out='out'"
    tune = f"bench {data} --models markov --trials 4 --seeds 2 --out tuned"

    def command(name: str, line: str, runs_models: bool = False) -> Job:
        return Job(name, ["-m", "appbench", *line.split()], runs_models)

    def twin(call: str, runs_models: bool = False, module: str = "appbench") -> Job:
        return Job("  in Python", ["-c", f"import datamodules, {module}; {module}.{call}"], runs_models)

    yield command("--help", "--help")
    yield command("bench", f"bench {train}", runs_models=True)
    yield command("bench, again", f"bench {train}")
    yield twin(f"bench({options})")
    yield command("tuned bench", tune, runs_models=True)
    yield command("tuned bench, again", tune)
    yield command("study, finished", f"study main {train}")
    yield twin(f"Study.open('main').run({options})", module="appbench.studies")
    yield command("preload", "preload out", runs_models=True)
    yield command("preload, again", "preload out")
    yield twin("preload('out')")
    yield command("data", f"data {data} --json")
    yield command("report", "report out")
    yield twin("report('out')")
    yield command("site", "report out tuned --out site")
    yield twin("site(['out', 'tuned'], 'site')")
    yield command("compare", "compare out markov dlinear")
    yield twin("compare('out', 'markov', 'dlinear')")
    yield command("predictions", "predictions out --model dlinear --out predictions.csv")
    yield twin("predictions('out', 'dlinear')")
    yield command("snapshot", "snapshot out --out snapshot")
    yield command("predict", f"predict {data}", runs_models=True)
    yield twin(f"Predictor.load().top_after(datamodules.open_dataset({given}))", runs_models=True)
    yield command("export", "export out --model dlinear", runs_models=True)


def seconds(folder: Path, arguments: list[str], clock: Callable[[], float]) -> float:
    environment = os.environ | {"APPBENCH_CACHE": str(folder / "cache"), "WANDB_MODE": "offline"}
    began = clock()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"python {' '.join(arguments)} failed:\n{done.stderr}")
    return clock() - began


def measure(folder: Path, dataset: str, path: str | None, clock: Callable[[], float]) -> int:
    """Print each job's time, and count those over the limit."""
    lightning, missed = min(seconds(folder, ["-c", "import lightning"], clock) for _ in range(2)), 0
    print(f"\n{f'{dataset} (simulated)':22}{'seconds':>8}{'ratio':>7}\n{'import lightning':22}{lightning:8.2f}")
    for job in jobs(dataset, path):
        taken = seconds(folder, job.arguments, clock)
        is_over = not job.runs_models and taken >= MOST * lightning
        missed += is_over
        print(f"{job.name:22}{taken:8.2f}{taken / lightning:7.2f}{f'  over {MOST}' if is_over else ''}", flush=True)
    return missed


def cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="count CPU seconds, on a machine that is not quiet")
    clock = cpu_seconds if parser.parse_args().cpu_time else time.perf_counter
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        write_lsapp(Path(large, "files"))
        missed = measure(Path(small), "demo", None, clock) + measure(Path(large), "lsapp", "files", clock)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
