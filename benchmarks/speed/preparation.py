"""Full-size simulated LSApp and Tsinghua, from archive to tensors, beside just unpacking and parsing them.

Every measurement has a fresh process and an empty cache.
Imports are left out of the times but count towards the peak memory.
"""

import argparse
import io
import os
import resource
import sys
import tarfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from unrar.cffi.unrarlib import RarArchive

from datamodules import open_dataset
from datamodules.simulator import write_lsapp, write_tsinghua

MAX_RATIO, MAX_PEAK_MB = 3, 2_000
Cost = tuple[float, float, float]  # wall seconds, CPU seconds, peak megabytes


def parse_lsapp(folder: Path) -> None:
    with tarfile.open(folder / "lsapp.tsv.gz", "r|gz", bufsize=1 << 20) as archive:
        for member in archive:
            if content := archive.extractfile(member):
                pl.read_csv(content.read(), separator="\t")


def parse_tsinghua(folder: Path) -> None:
    content = io.BytesIO()
    with RarArchive.open_for_processing(folder / "App_usage_trace.rar") as archive:
        next(archive.iterate_headers()).test(content.write)
    pl.read_csv(content.getvalue(), separator=" ", has_header=False)


DATASETS = {"lsapp": (write_lsapp, parse_lsapp), "tsinghua": (write_tsinghua, parse_tsinghua)}


def cost(work: Callable[[], object]) -> Cost:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - wall, time.process_time() - cpu, peak / 1e6


def cost_of_tensors(name: str, folder: Path, protocol: str) -> Cost:
    from datamodules import NextAppDataModule

    data = NextAppDataModule(open_dataset(name, folder), protocol)
    with TemporaryDirectory() as cache:
        os.environ["APPBENCH_CACHE"] = cache
        return cost(lambda: [data.part(part) for part in ("train", "val", "test")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many runs counts")
    options = parser.parse_args()
    met = True
    print(f"{'simulated':10}{'work':22}{'wall s':>8}{'CPU s':>8}{'ratio':>8}{'peak MB':>9}")
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        for name, (write, parse) in DATASETS.items():
            folder = fresh.submit(write, Path(scratch)).result()
            jobs = {"unpack and parse": partial(cost, partial(parse, folder))}
            jobs |= {f"tensors, {p}": partial(cost_of_tensors, name, folder, p) for p in ("paper", "launch")}
            floor = 0.0
            for work, job in jobs.items():
                walls, cpus, peaks = zip(*(fresh.submit(job).result() for _ in range(options.repeats)), strict=True)
                seconds = min(walls)
                floor = floor or seconds
                met &= seconds / floor <= MAX_RATIO and max(peaks) < MAX_PEAK_MB
                print(f"{name:10}{work:22}{min(walls):8.2f}{min(cpus):8.2f}{seconds / floor:8.2f}{max(peaks):9.0f}")
    if not met:
        sys.exit(f"Missed the target: at most {MAX_RATIO} times the floor, in under {MAX_PEAK_MB:,} MB.")


if __name__ == "__main__":
    main()
