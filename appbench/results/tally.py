"""One row's outcomes, reduced to the few sums that a leaderboard needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from appbench.results.board import Board, Entry
from appbench.results.breakdowns import BREAKDOWNS, PRELOAD
from appbench.results.outcomes import Outcomes
from appbench.results.ranks import METRICS, Ranks
from appbench.results.statistics import Floats
from datamodules.event_log import Ints

_DEPTH = max(int(metric.split("@")[1]) for metric in METRICS)


@dataclass(frozen=True, eq=False)
class Tally:
    """All but `by_seed` is averaged over seeds. Users and breakdowns without a target are left out."""

    by_seed: Floats
    """[seeds, metrics] means over targets."""
    user_sums: Floats
    """[users, metrics]"""
    user_targets: Ints
    """[users]"""
    breakdowns: dict[str, dict[str, float]]
    breakdown_targets: dict[str, int]

    @classmethod
    def of(cls, seeds: Iterable[Outcomes]) -> Self:
        by_seed, sums, breakdowns = [], [], []
        for seed, outcomes in enumerate(seeds):
            if seed == 0:
                chosen = {name: np.flatnonzero(breakdown.select(outcomes)) for name, breakdown in BREAKDOWNS.items()}
                chosen = {name: rows for name, rows in chosen.items() if len(rows)}
                targets = np.bincount(outcomes.user)
            values = _values(outcomes.ranks)
            by_seed.append(values.mean(1))
            sums.append([np.bincount(outcomes.user, row)[targets > 0] for row in values])
            breakdowns.append([
                (_values(outcomes.preload_ranks) if name == PRELOAD else values).take(rows, axis=1).mean(1)
                for name, rows in chosen.items()
            ])  # fmt: skip
        means = np.mean(breakdowns, axis=0).tolist()
        return cls(
            np.array(by_seed),
            np.mean(sums, axis=0).T,
            targets[targets > 0],
            {name: dict(zip(METRICS, row, strict=True)) for name, row in zip(chosen, means, strict=True)},
            {name: len(rows) for name, rows in chosen.items()},
        )


def tally(board: Board, entry: Entry) -> Tally:
    """Remembered while its files are unchanged, since a board is rebuilt after every run."""
    files = tuple(
        tuple(run.outcomes_path(targets).resolve() for run, targets in zip(folds, board.record.targets, strict=True))
        for folds in board.runs(entry)
    )
    return _read(files, tuple(file.stat().st_mtime_ns for folds in files for file in folds))


@lru_cache(256)
def _read(files: tuple[tuple[Path, ...], ...], _modified: tuple[int, ...]) -> Tally:
    return Tally.of(Outcomes.pool([Outcomes.load(file) for file in folds]) for folds in files)


def _values(ranks: Ranks) -> Floats:
    """[metrics, targets] looked up among the few ranks that are worth anything, which is faster than computing each."""
    widest = int(ranks.equal.max()) + 1
    possible = Ranks(*np.divmod(np.arange((_DEPTH + 1) * widest), widest))
    worth = np.stack([possible.values(metric) for metric in METRICS])
    return worth.take(np.minimum(ranks.greater, _DEPTH).astype(int) * widest + ranks.equal, axis=1)
