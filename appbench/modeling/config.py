"""Typed settings that carry their own search space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, TypeVar, dataclass_transform, get_args, get_origin, get_type_hints

from datamodules.errors import UserError, did_you_mean

T = TypeVar("T")
Number = TypeVar("Number", int, float)


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]

    @property
    def extremes(self) -> tuple[Any, ...]:
        ordered = all(type(value) in (int, float) for value in self.values)
        return (min(self.values), max(self.values)) if ordered else self.values


@dataclass(frozen=True)
class Between:
    low: float
    high: float
    log: bool = False

    @property
    def extremes(self) -> tuple[Any, ...]:
        return self.low, self.high


Range = Choice | Between


def choice(default: T, values: Sequence[T]) -> T:
    """A setting that tuning picks from `values`."""
    return field(default=default, metadata={"range": Choice(tuple(values))})


def between(default: Number, low: Number, high: Number, *, log: bool = False) -> Number:
    """A setting that tuning picks from `low` to `high`."""
    return field(default=default, metadata={"range": Between(low, high, log)})


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _Record:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class Config(_Record):
    """A model's settings: numbers, booleans, text or `Literal` options. Subclasses are frozen dataclasses."""

    @classmethod
    def space(cls) -> dict[str, Range]:
        return {setting.name: setting.metadata["range"] for setting in fields(cls) if "range" in setting.metadata}

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """The defaults with `values` in their place. Unknown keys and wrong types are refused."""
        types = get_type_hints(cls)
        for key in values.keys() - types.keys():
            guess = did_you_mean(key, types)
            raise UserError(f"There is no setting {key!r}.{guess} The settings are: {', '.join(types) or 'none'}.")
        return cls(**{key: _checked(key, value, types[key]) for key, value in values.items()})


def _checked(key: str, value: Any, kind: Any) -> Any:
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise UserError(f"The setting {key} is one of {', '.join(map(str, get_args(kind)))}, not {value!r}.")
    elif kind in (float, str) and type(value) is int:
        return kind(value)
    elif kind in (bool, int, float, str) and type(value) is not kind:
        raise UserError(f"The setting {key} must be of type {kind.__name__}, not {value!r}.")
    return value


class TrainingConfig(Config):
    """What every model that learns by gradients has."""

    lr: float = between(1e-3, 2e-4, 1e-2, log=True)
    weight_decay: float = 0.0
    batch_size: int = 512

    def __post_init__(self) -> None:
        if self.lr <= 0 or self.weight_decay < 0 or self.batch_size < 1:
            raise UserError("The settings lr and batch_size must be above 0, and weight_decay at least 0.")


class WindowConfig(TrainingConfig):
    window: int = 8
    """How many of the latest events the model sees."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window < 1:
            raise UserError("The setting window must be at least 1.")
