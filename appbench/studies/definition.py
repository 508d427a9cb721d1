"""A study, as its TOML file gives it. It imports nothing heavy, so that listing and mistakes are quick."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from datamodules.errors import UserError, did_you_mean

if TYPE_CHECKING:
    from appbench.studies.findings import Findings

FOLDER = Path(__file__).parent / "definitions"

_KEYS = {"about": str, "draw": list, "models": str, "against": str, "transfer": bool}
_KEYS |= dict.fromkeys(["variants", "sweep", "data", "simulate"], dict)
_DATA_KEYS = dict.fromkeys(["dataset", "data", "protocol", "split", "test_on"], str) | {"folds": int, "split_seed": int}
_SIMULATION_KEYS = dict.fromkeys(["users", "events", "apps", "seed"], int)


@dataclass(frozen=True)
class Study:
    name: str
    draw: list[str]
    about: str = ""
    models: str = ""
    """As for `--models`, which replaces it. A study of the data alone has none."""
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Named settings. Every model gets a row for each."""
    against: str = ""
    """The row that the others are tested against; by default, the first."""
    data: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Named data options. All rows are run under each."""
    transfer: bool = False
    """Train on each of the data and `--test-on`, and score on each."""
    simulate: dict[str, int] = field(default_factory=dict)
    """The sizes of simulated `MarkovUsers`, who take the place of the data."""

    @staticmethod
    def names() -> list[str]:
        return sorted(path.stem for path in FOLDER.glob("*.toml"))

    @classmethod
    def open(cls, name: str | Path) -> Self:
        """A study that ships with appbench, or a file."""
        path = Path(name).expanduser()
        if path.suffix != ".toml":
            if name not in cls.names():
                guess = did_you_mean(str(name), cls.names())
                raise UserError(f"There is no study {str(name)!r}.{guess} `appbench study` lists them.")
            path = FOLDER / f"{name}.toml"
        try:
            return cls(path.stem, **_parse(path.read_text(encoding="utf-8-sig")))
        except (ValueError, UserError) as error:
            raise UserError(f"{path}: {error}") from error

    def run(self, dataset: str | None = None, **options: Any) -> "Findings":
        """Do what `appbench study` does. The options are those of `appbench.bench`."""
        from appbench.studies.findings import conduct

        return conduct(self, {"dataset": dataset, **options})


def _parse(text: str) -> dict[str, Any]:
    values = tomllib.loads(text)
    _check(values, _KEYS)
    _check(values.get("simulate", {}), _SIMULATION_KEYS)
    for key, kind in {"variants": dict, "data": dict, "sweep": list}.items():
        _check(values.get(key, {}), dict.fromkeys(values.get(key, {}), kind))
    for options in values.get("data", {}).values():
        _check(options, _DATA_KEYS)
    if not values.get("draw"):
        raise UserError('Say what to draw, as in draw = ["differences"].')
    if values.get("transfer") and "simulate" in values:
        raise UserError("A simulation is one dataset, so there is no transfer. Drop one of the two.")
    swept = {f"{key}={value}": {key: value} for key, steps in values.pop("sweep", {}).items() for value in steps}
    values["variants"] = values.get("variants", {}) | swept
    against = values.get("against")
    if against and values["variants"] and against not in values["variants"]:
        raise UserError(f"against must name a variant: {', '.join(values['variants'])}.")
    return values


def _check(values: dict[str, Any], kinds: dict[str, Any]) -> None:
    for key, value in values.items():
        if key not in kinds:
            raise UserError(f"There is no key {key!r} here. The keys are: {', '.join(kinds)}.")
        if type(value) is not kinds[key]:
            wanted = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "a table"}
            raise UserError(f"{key} must be {wanted[kinds[key]]}, not {value!r}.")
