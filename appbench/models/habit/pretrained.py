"""Habit with the weights that ship in the package."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from appbench.modeling import config as configs
from appbench.modeling.module import State
from appbench.models.habit.model import Habit
from datamodules.event_log import EventLog, Ints
from datamodules.schema import Schema

WEIGHTS = Path(__file__).with_name("pretrained.pt")
RUN = 8  # gaps in a fingerprint
SAMPLE = 2048  # fingerprints that are kept of each log


class PretrainedHabit(Habit):
    """Habit as trained on the GESIS panel and UbiqLog, for use on any other log with no training.

    The same weights serve `launch` and `suggest`. They read neither places nor context, and have no app embeddings.
    Neither log has notifications, so they learned to weigh those from simulated ones. GESIS is from Zerrer (GESIS
    Methods Hub), and UbiqLog is by Rawassizadeh et al. (UCI dataset 369).
    """

    Config = configs.Config  # type: ignore[assignment]  # the weights fix every setting
    reads_place = False
    pretrained_on = "gesis and ubiqlog"
    included_in = "none"
    cost = 0.0
    assets = (WEIGHTS,)

    def __init__(self, schema: Schema, config: Any) -> None:
        trained_on = replace(schema, context={}, query_at_target=True, has_signals=True)
        super().__init__(trained_on, Habit.Config.parse(shipped()["config"]))
        self.load_state_dict(shipped()["state"])
        self.schema, self.config, self.min_epochs, self.max_epochs = schema, config, 0, 0

    @classmethod
    def restore(cls, blueprint: dict[str, Any], state: State, strict: bool = True) -> Any:
        """The weights of version 1 were those of a plain Habit with its defaults."""
        if blueprint.get("version", 1) == 1:
            return Habit.restore(blueprint, state, strict)
        return super().restore(blueprint, state, strict)

    @classmethod
    def unsuitable(cls, log: EventLog) -> str | None:
        found = fingerprints(log)
        for name, sample in shipped()["trained_on"].items():
            if log.name == name or np.isin(sample.numpy(), found).sum() > 1:
                return f"its weights were trained on {name}"
        return None

    def remark(self) -> str:
        return ""


@cache
def shipped() -> dict[str, Any]:
    return torch.load(WEIGHTS, map_location="cpu", weights_only=True)


def save_pretrained(model: Habit, logs: Sequence[EventLog], path: Path) -> None:
    """Write the weights, with the names of the logs that they were trained on and a sample of their fingerprints."""
    found = {log.name: np.unique(fingerprints(log)) for log in logs}
    trained_on = {name: torch.tensor(hashes[:SAMPLE]) for name, hashes in found.items()}
    torch.save({"config": asdict(model.config), "state": model.state_dict(), "trained_on": trained_on}, path)


def fingerprints(log: EventLog) -> Ints:
    """Hashes of runs of gaps between events. They know a copy of the log with other app names or another time zone."""
    if len(log) <= RUN:
        return np.zeros(0, np.int64)
    runs = sliding_window_view(np.diff(log.first).astype(np.int64), RUN)
    # Runs of short or of regular gaps turn up in any log.
    telling = ((runs > 20) & (runs % 5 > 0)).sum(1) >= RUN // 2
    return runs[telling] @ np.cumprod(np.full(RUN, 0x1E3779B97F4A7C15))
