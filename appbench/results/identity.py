"""What a row is, apart from what it is called."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Budget:
    epochs: int
    patience: int | None
    seeds: int
    trials: int

    def covers(self, other: Budget) -> bool:
        """Whether it is at least as large in every way. No epochs means that they are not known."""
        as_long = not other.epochs or (self.epochs >= other.epochs and self.patience in (None, other.patience))
        return as_long and self.seeds >= other.seeds and self.trials >= other.trials

    def differences(self, other: Budget) -> list[str]:
        """A few words for each way in which it differs."""
        words = {
            "seeds": count(self.seeds, "seed"),
            "trials": count(self.trials, "trial") if self.trials else "untuned",
            "epochs": count(self.epochs, "epoch"),
            "patience": "early stopping" if self.patience else "no early stopping",
        }
        known = words if other.epochs else ("seeds", "trials")
        return [words[name] for name in known if getattr(self, name) != getattr(other, name)]


@dataclass(frozen=True)
class Identity:
    model: str = ""
    """A registered name, `file.py:Class` with no folder, or the name of a class."""
    location: str = ""
    """A hash of where the model's file is, which tells files of one name apart."""
    source: str = ""
    """A hash of the model's code."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Those that the user changed from the defaults."""
    setup: str = ""
    """A hash of those settings, any stated ranges, what it was trained on and how."""
    budget: Budget = Budget(0, None, 0, 0)

    @property
    def short_name(self) -> str:
        """The model's name, without its file's."""
        return self.model.rpartition(":")[2]

    def same_model(self, other: Identity) -> bool:
        """The same file, edited or not, or the same code in another place."""
        return self.model == other.model and (self.location == other.location or self.source == other.source)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
