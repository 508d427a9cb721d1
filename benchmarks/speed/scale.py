"""`appbench bench --models switchback` on a user's CSV of 4 and of 40 million simulated rows, and on 20,000 apps."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

ROWS_EACH = 4_000


def write_log(path: Path, rows: int, apps: int) -> None:
    """Everyone has a few dozen apps of their own, and one user holds a tenth of the rows."""
    random = np.random.default_rng(0)
    user = np.maximum(np.arange(rows) - rows // 10, 0) // ROWS_EACH
    app = (user * 37 + random.geometric(0.08, rows)) % apps
    seconds = 1_000_000_000 + np.cumsum(random.geometric(1 / 60, rows)) % 700_000_000
    frame = pl.LazyFrame({"user": user, "timestamp": seconds, "app": app})
    frame.with_columns(pl.from_epoch("timestamp"), app=pl.format("com.example.app{}", "app")).sink_csv(path)


def measure(rows: int, apps: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_log(Path(folder, "log.csv"), rows, apps)
        command = [sys.executable, "-m", "appbench", "bench", "--data", "log.csv", "--protocol", "launch"]
        environment = os.environ | {"APPBENCH_CACHE": folder, "WANDB_MODE": "disabled"}
        process = subprocess.Popen(
            [*command, "--models", "switchback"], cwd=folder, env=environment, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("The command failed.")
        took, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20
        print(f"{rows:,} rows, {apps:,} apps: {took:.0f} s of CPU, peak {peak:.1f} GB", flush=True)


if __name__ == "__main__":
    measure(4_000_000, 500)
    measure(40_000_000, 500)
    measure(2_500_000, 20_000)
