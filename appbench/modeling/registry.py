"""Finding models: by entry point, or as `file.py:Class`."""

import importlib.util
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING

from datamodules.errors import UserError, did_you_mean
from datamodules.storage import digest

if TYPE_CHECKING:
    from appbench.modeling.module import NextAppModule

RULES = ("mfu", "mru", "switchback", "markov")
DEFAULT = (*RULES, "dlinear", "transformer", "sagcn", "hypergraph", "deepapp", "misapp", "stap", "habit")
BY_NAME_ONLY = ("maple", "misapp-dgl", "habit-pretrained")


class MissingDependency(UserError):
    """A registered model needs a package that is not installed."""


def registered() -> list[str]:
    return sorted(entry_points(group="appbench.models").names)


def expand(names: list[str]) -> list[str]:
    """Spell out the sets `rules`, `default` and `all`."""
    sets = {"rules": RULES, "default": DEFAULT, "all": [name for name in registered() if name not in BY_NAME_ONLY]}
    return list(dict.fromkeys(member for name in names for member in sets.get(name, [name])))


def find_model(name: str) -> "type[NextAppModule]":
    from appbench.modeling.module import NextAppModule

    file, _, attribute = name.rpartition(":")
    found = _from_file(Path(file).expanduser(), attribute) if file else _from_entry_point(name)
    if not (isinstance(found, type) and issubclass(found, NextAppModule)):
        raise UserError(f"{name} is not a subclass of appbench.NextAppModule.")
    return found


def _from_entry_point(name: str) -> object:
    if name.endswith(".py"):
        raise UserError(f"Name the class too, as in {name}:MyModel.")
    if name not in registered():
        guess = did_you_mean(name, registered())
        raise UserError(f"There is no model {name!r}.{guess} `appbench models` lists them; your own is file.py:Class.")
    try:
        return entry_points(group="appbench.models")[name].load()
    except ModuleNotFoundError as error:
        raise MissingDependency(f"{name} needs the package {error.name}, which is not installed.") from error


def _from_file(path: Path, attribute: str) -> object:
    if not path.is_file() or path.suffix != ".py":
        raise UserError(f"There is no Python file {path}. Give a model as file.py:Class.")
    path = path.resolve()
    name = f"{path.stem}_{digest(str(path), path)}"  # so that it shadows nothing, and an edited file loads afresh
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # it may import its neighbours
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            exec(compile(path.read_bytes(), path, "exec"), vars(module))  # cached bytecode can miss a quick edit
        except BaseException:
            del sys.modules[name]
            raise
    if not hasattr(sys.modules[name], attribute):
        raise UserError(f"{path} defines no class {attribute!r}.")
    return getattr(sys.modules[name], attribute)
