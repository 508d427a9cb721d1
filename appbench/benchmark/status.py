"""Telling the user what is running, and about how long the rest will take."""

import time
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from appbench.modeling.ranks import GOAL

if TYPE_CHECKING:
    from appbench.training.callbacks import Progress

SHOWN = 3  # tasks on the live line


class Status:
    """A line for each finished row, on standard error. A terminal also gets a live line."""

    def __init__(self) -> None:
        self.console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
        self.live = self.console.status("")
        self.costs: Mapping[Any, float] = {}
        self.finished: list[Hashable] = []
        self.tasks: list[str] = []
        self.began, self.spent = time.monotonic(), 0.0

    def say(self, text: str) -> None:
        self.console.print(text)

    def expect(self, costs: Mapping[Any, float]) -> None:
        self.costs, self.began = costs, time.monotonic()

    def begin(self, task: str) -> None:
        self.tasks.append(task)
        self._show()

    def end(self, task: str) -> None:
        self.tasks.remove(task)
        self._show()

    def on_epoch(self, progress: Progress) -> None:
        self._show(f": epoch {len(progress.curve)}, val MRR@5 {progress.curve[progress.best_epoch - 1][GOAL]:.2f}")

    def on_row(self, row: Hashable, label: str, outcome: str) -> None:
        self.finished.append(row)
        self.spent = time.monotonic() - self.began
        self.say(f"[{len(self.finished)}/{len(self.costs)}] {label}: {outcome}{self._time_left()}")

    def _show(self, detail: str = "") -> None:
        more = f" and {len(self.tasks) - SHOWN} more" if len(self.tasks) > SHOWN else ""
        self.live.update(Text(f"{'; '.join(self.tasks[:SHOWN])}{more}{detail}{self._time_left()}"))

    def _time_left(self) -> str:
        done, total = sum(self.costs[row] for row in self.finished), sum(self.costs.values())
        if done < 0.02 * total or not done or len(self.finished) == len(self.costs):
            return ""
        seconds = self.spent * total / done - (time.monotonic() - self.began)
        return f" (about {seconds / 60:.0f} min left)" if seconds >= 90 else " (about a minute left)"
