"""Typed settings that carry their own search space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Self, dataclass_transform, get_type_hints

from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, TypeAdapter, ValidationError

from datamodules.errors import UserError, did_you_mean

Count = Annotated[int, Field(ge=1)]
"""The type of a setting that counts something: a whole number, at least 1."""
Share = Annotated[float, Field(ge=0, lt=1)]
"""The type of a setting such as dropout: from 0 up to, but not including, 1."""

_VALIDATION = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True, coerce_numbers_to_str=True)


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


def choice[T](default: T, values: Sequence[T]) -> T:
    """A setting that tuning picks from `values`."""
    return field(default=default, metadata={"range": Choice(tuple(values))})


def between[Number: (int, float)](default: Number, low: Number, high: Number, *, log: bool = False) -> Number:
    """A setting that tuning picks from `low` to `high`."""
    return field(default=default, metadata={"range": Between(low, high, log)})


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _Record:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class Config(_Record):
    """A model's settings: numbers, booleans, text or `Literal` options. Subclasses are frozen dataclasses.

    pydantic checks each value against its annotation, so `Count`, `Share`, `PositiveFloat` and
    `Annotated[int, Field(le=3)]` all work. Rules between settings go in `__post_init__`.
    """

    def __new__(cls, **values: Any) -> Self:
        cls._validated(values)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        """Raise a `UserError` here if the settings do not fit together."""

    @classmethod
    def space(cls) -> dict[str, Range]:
        """What tuning may try."""
        return {setting.name: setting.metadata["range"] for setting in fields(cls) if "range" in setting.metadata}

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """The defaults with `values` in their place, converted to their settings' types."""
        return cls(**cls._validated(values))

    @classmethod
    def _validated(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        types = get_type_hints(cls, include_extras=True) if values else {}
        for key in values.keys() - types.keys():
            guess = did_you_mean(key, types)
            raise UserError(f"There is no setting {key!r}.{guess} The settings are: {', '.join(types) or 'none'}.")
        return {key: _validated(key, value, types[key]) for key, value in values.items()}


def _validated(key: str, value: Any, kind: Any) -> Any:
    try:
        converted = TypeAdapter(kind, config=_VALIDATION).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input should", "it should")
        raise UserError(f"The setting {key} cannot be {value!r}: {reason}.") from error
    if isinstance(value, bool) and not isinstance(converted, bool):
        raise UserError(f"The setting {key} cannot be {value!r}: it should be a number.")
    return converted


class TrainingConfig(Config):
    """The settings of every model that learns by gradients."""

    lr: PositiveFloat = between(1e-3, 2e-4, 1e-2, log=True)
    weight_decay: NonNegativeFloat = 0.0
    batch_size: Count = 512


class WindowConfig(TrainingConfig):
    """The settings of a model that reads a window of events."""

    window: Count = 8
    """How many of the latest events the model sees."""
