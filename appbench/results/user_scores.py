"""One row's predictions, reduced to the few sums that a leaderboard needs."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from appbench.modeling.metrics import calibration_bins
from appbench.modeling.predictions import Predictions
from appbench.modeling.ranks import GOAL, METRICS, Ranks
from appbench.results.board import Board, Entry
from appbench.results.breakdowns import BREAKDOWNS, DAYS, PRELOAD
from appbench.results.run import load_predictions
from appbench.results.statistics import Floats
from appbench.results.stored import Damaged
from datamodules.event_log import Ints
from datamodules.storage import atomic, cache_dir, digest

_DEPTH = max(int(metric.split("@")[1]) for metric in METRICS)
_CODE = digest(*sorted(Path(__file__).parent.glob("*.py")), *sorted(Path(__file__).parents[1].glob("modeling/*.py")))
"""Covers all that turns predictions into scores."""


@dataclass(frozen=True, eq=False)
class UserScores:
    """All but `by_seed` is averaged over seeds. Users and breakdowns without a target are left out."""

    by_seed: Floats
    """[seeds, metrics] means over targets."""
    user_sums: Floats
    """[users, metrics]"""
    user_targets: Ints
    """[users]"""
    breakdowns: dict[str, dict[str, float]]
    breakdown_targets: dict[str, int]
    events_read: tuple[int, int] | None
    """The median and the largest number of earlier events that the model read for a target, if that was stored."""
    days: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each of `DAYS`, the metrics and the number of `targets`. Empty if the days were not stored."""
    calibration: Floats | None = None
    """[seeds, bins, 3] as `calibration_bins` gives them, if the model states probabilities."""

    @classmethod
    def of(cls, seeds: Sequence[Predictions]) -> Self:
        targets, by_seed = seeds[0], []  # all seeds have the same targets
        values, preload = np.zeros((2, len(METRICS), len(targets)))
        for seed in seeds:
            values += (worth := _values(seed.ranks))
            preload += _values(seed.preload_ranks)
            by_seed.append(worth.mean(1))
        chosen = {name: breakdown.select(targets) for name, breakdown in BREAKDOWNS.items()}
        counts = {name: int(np.count_nonzero(mask)) for name, mask in chosen.items() if mask.any()}
        breakdowns = {}
        for name, count in counts.items():
            means = (preload if name == PRELOAD else values) @ chosen[name].astype(float) / count / len(by_seed)
            breakdowns[name] = dict(zip(METRICS, means.tolist(), strict=True))
        sizes = np.bincount(targets.user)
        sums = np.stack([np.bincount(targets.user, row) for row in values], axis=1) / len(by_seed)
        read = (int(np.median(targets.events_read)), int(targets.events_read.max())) if targets.details else None
        days = _by_day(targets, values / len(seeds)) if targets.has("day") else {}
        bins = np.stack([calibration_bins(seed) for seed in seeds]) if targets.has("top_probability") else None
        return cls(np.array(by_seed), sums[sizes > 0], sizes[sizes > 0], breakdowns, counts, read, days, bins)

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """From JSON, which has lists for its arrays."""
        fields: Any = {name: np.array(value) if isinstance(value, list) else value for name, value in values.items()}
        return cls(**fields | {"events_read": values["events_read"] and tuple(values["events_read"])})

    @property
    def goal_sums(self) -> Floats:
        """[users]"""
        return self.user_sums[:, METRICS.index(GOAL)]


def user_scores(board: Board, entry: Entry) -> UserScores:
    """Remembered while its files are unchanged, since a board is rebuilt after every run."""
    files = tuple(
        tuple(run.predictions_path(each).resolve() for run, each in zip(folds, board.record.targets, strict=True))
        for folds in board.runs(entry)
    )
    every = [file for folds in files for file in folds]
    for file in every:
        if not file.exists():
            raise Damaged(file)
    return _read(files, tuple(file.stat().st_mtime_ns for file in every))


@lru_cache(256)
def _read(files: tuple[tuple[Path, ...], ...], _modified: tuple[int, ...]) -> UserScores:
    """Kept in the cache folder by the files' content, since unpacking them takes far longer than hashing them."""
    path = cache_dir() / "scores" / f"{digest(_CODE, *(digest(*folds) for folds in files))}.json"
    with suppress(OSError, AttributeError, KeyError, TypeError, ValueError):
        return UserScores.parse(json.loads(path.read_bytes()))
    unused = "probability", "current"
    scores = UserScores.of([Predictions.pool([load_predictions(file, unused) for file in folds]) for folds in files])
    with suppress(OSError), atomic(path) as scratch:
        scratch.write_text(json.dumps(vars(scores), default=np.ndarray.tolist))
    return scores


def _by_day(targets: Predictions, values: Floats) -> dict[str, dict[str, float]]:
    chosen = {name: days.select(targets) for name, days in DAYS.items()}
    return {
        name: dict(zip(METRICS, values[:, mask].mean(1).tolist(), strict=True), targets=int(mask.sum()))
        for name, mask in chosen.items()
        if mask.any()
    }


def _values(ranks: Ranks) -> Floats:
    """[metrics, targets] looked up among the few ranks that are worth anything, which is faster than computing each."""
    widest = int(ranks.equal.max()) + 1
    possible = Ranks(*np.divmod(np.arange((_DEPTH + 1) * widest), widest))
    worth = np.stack([possible.values(metric) for metric in METRICS])
    return worth.take(np.minimum(ranks.greater, _DEPTH).astype(int) * widest + ranks.equal, axis=1)
