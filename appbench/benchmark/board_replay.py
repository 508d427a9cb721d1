"""Replaying a finished board's launches under LRU, Belady's rule and each of its models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from appbench.benchmark.data import DataSpec
from appbench.results.board import Board
from appbench.results.preloading import BELADY, EVICT, LRU, PRELOAD, Figures, Replayed, policy_figures
from appbench.results.run import Run
from appbench.serving.preload.policies import NEVER, THRESHOLDS, replay_model, threshold_to_ship
from appbench.serving.preload.replay import Launches, belady, lru
from appbench.serving.trained import Trained
from appbench.training.process import CPU, seed_generators
from datamodules.event_log import Ints
from datamodules.module import NextAppDataModule


class Fold:
    """One fold's launches: those that the board scored, and the validation launches that choose thresholds."""

    def __init__(self, spec: DataSpec, part: str, slots: Sequence[int]) -> None:
        # Decisions are made at the previous launch, so no model may be told about the next.
        log = replace(spec.log, protocol=replace(spec.log.protocol, query_at_target=False))
        self.data, self.part = NextAppDataModule(log, None, spec.split_name, spec.fold, spec.split_seed), part
        self.launches = {name: Launches.of(log, self.data.targets(name), max(slots)) for name in {part, "val"}}
        self.lru_val_loads = [int(lru(self.launches["val"], size).sum()) for size in slots]


@dataclass(frozen=True, eq=False)
class RunReplay:
    scored: Ints
    """[users, slots, thresholds, 2] cold starts and loads."""
    val: Ints
    """[slots, thresholds, 2]"""
    shipped: list[int]
    """For each number of slots, the place of the threshold that validation chose."""


class BoardReplay:
    def __init__(self, board: Board, data: list[DataSpec], slots: list[int], device: torch.device) -> None:
        self.board, self.slots, self.device = board, slots, device
        self.folds = [Fold(spec, board.record.part, slots) for spec in data]
        self.launches = self._pooled(Launches.by_user)
        self.lru = [self._pooled(lru, size) for size in slots]

    def references(self) -> list[Replayed]:
        return [self._reference(LRU, lru), self._reference(BELADY, belady)]

    def _pooled(self, count: Callable[..., Ints], *arguments: int) -> Ints:
        """[users] over the folds, in one of which each user is scored."""
        return np.sum([count(fold.launches[fold.part], *arguments) for fold in self.folds], 0)

    def _figures(self, policy: str, index: int, counts: Any) -> Figures:
        return {"policy": policy, "slots": self.slots[index], **policy_figures(counts, self.lru[index], self.launches)}

    def _reference(self, name: str, rule: Callable[[Launches, int], Ints]) -> Replayed:
        counts = [self._pooled(rule, size) for size in self.slots]
        return Replayed(name, [self._figures(EVICT, i, np.stack([cold, cold], 1)) for i, cold in enumerate(counts)])

    def model(self, label: str, code: Any) -> Replayed:
        entry = self.board.record.entries[label]
        seeds = self.board.runs(entry)
        runs = [self._run(run, fold, code) for folds in seeds for run, fold in zip(folds, self.folds, strict=True)]
        scored, val = sum(run.scored for run in runs) / len(seeds), sum(run.val for run in runs) / len(seeds)
        assert isinstance(scored, np.ndarray) and isinstance(val, np.ndarray)
        policies = [self._figures(EVICT, index, scored[:, index, -1]) for index in range(len(self.slots))]
        if scored.shape[2] == 1:
            note = {"note": "Its scores are not probabilities, so it only evicts."}
            return Replayed(label, [figures | note for figures in policies], runs=entry.runs)
        for index in range(len(self.slots)):
            shipped = sum(run.scored[:, index, run.shipped[index]] for run in runs) / len(seeds)
            chosen = [THRESHOLDS[run.shipped[index]] for run in runs]
            policies.append(self._figures(PRELOAD, index, shipped) | {"threshold": chosen[0], "note": _note(chosen)})
        return Replayed(label, policies, self._curve(scored.sum(0), val), entry.runs)

    def _run(self, run: Run, fold: Fold, code: Any) -> RunReplay:
        """Each run has a threshold of its own, since one fold's validation users are another's test users."""
        model = Trained.of(run, code).model
        model.to(self.device if model.runs_on(self.device) else CPU)
        counts = {}
        for name, launches in fold.launches.items():
            seed_generators(run.record.seed)
            counts[name] = replay_model(model, fold.data.part(name, model.device), launches, self.slots)
        val = counts["val"].sum(0)
        return RunReplay(counts[fold.part], val, list(map(threshold_to_ship, val, fold.lru_val_loads, strict=True)))

    def _curve(self, scored: Any, val: Any) -> list[Figures]:
        """From [slots, thresholds, 2] counts."""
        n_val = sum(len(fold.launches["val"].app) for fold in self.folds)
        rates = 100 * np.concatenate([scored / self.launches.sum(), val / n_val], 2)
        names = "cold_starts", "loads", "val_cold_starts", "val_loads"
        return [
            {"slots": size, "threshold": threshold, **dict(zip(names, point, strict=True))}
            for size, points in zip(self.slots, rates.tolist(), strict=True)
            for threshold, point in zip(THRESHOLDS, points, strict=True)
        ]


def _note(thresholds: list[float]) -> str | None:
    low, high = min(thresholds), max(thresholds)
    if low < high:
        return f"Its runs chose thresholds from {low:.2f} to {high:.2f}. The first run's is shown."
    return "On validation data, no threshold saves cold starts within LRU's loads." if low == NEVER else None
