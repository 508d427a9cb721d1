"""Each command as a user runs it, on the small `demo` and on full-size simulated LSApp, beside its floor.

The floor is a Python that only imports the libraries that the command needs, plus any training that it reports.
"""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import seconds

from datamodules.simulator import write_lsapp

MODELS = "rules,dlinear"
LIBRARIES = {"none": "sys", "data": "polars, numpy", "models": "polars, lightning", "onnx": "lightning, onnxscript"}


def python(folder: Path, *arguments: str) -> float:
    environment = os.environ | {"APPBENCH_CACHE": str(folder / "cache"), "WANDB_MODE": "offline"}
    run = partial(subprocess.run, cwd=folder, env=environment, capture_output=True, check=True)
    return seconds(lambda: run([sys.executable, *arguments]))


def training_seconds(folder: Path) -> float:
    return sum(json.loads(path.read_text())["train_s"] for path in folder.glob("**/runs/*/run.json"))


def measure(folder: Path, floors: dict[str, float], dataset: str, path: Path | None = None) -> None:
    data = ["--dataset", dataset, *(["--data", str(path)] if path else [])]
    train = [*data, "--models", MODELS, "--epochs", "1"]
    call = f"import appbench; appbench.bench({dataset!r}, data={path and str(path)!r}, models={MODELS!r}, epochs=1)"
    commands = {
        "--help": ("none", ["--help"]),
        "data": ("data", ["data", *data, "--json"]),
        "bench": ("models", ["bench", *train, "--out", "out"]),
        "bench, again": ("models", ["bench", *train, "--out", "out"]),
        "report": ("data", ["report", "out"]),
        "predict": ("models", ["predict", *data]),
        "export": ("onnx", ["export", "out", "--model", "dlinear"]),
        "study": ("models", ["study", "main", *train, "--out", "study"]),
    }
    jobs = {name: (needs, ["-m", "appbench", *arguments]) for name, (needs, arguments) in commands.items()}
    for name, (needs, arguments) in (jobs | {"appbench.bench()": ("models", ["-c", call])}).items():
        before = training_seconds(folder)
        taken = python(folder, *arguments)
        floor = floors[needs] + training_seconds(folder) - before
        print(f"{dataset:11}{name:18}{taken:9.2f}{floor:9.2f}{taken / floor:7.1f}", flush=True)


def main() -> None:
    print(f"{'simulated':11}{'command':18}{'seconds':>9}{'floor':>9}{'ratio':>7}")
    with TemporaryDirectory() as small, TemporaryDirectory() as large:
        floors = {needs: python(Path(small), "-c", f"import {names}") for needs, names in LIBRARIES.items()}
        measure(Path(small), floors, "demo")
        measure(Path(large), floors, "lsapp", write_lsapp(Path(large, "files")))


if __name__ == "__main__":
    main()
